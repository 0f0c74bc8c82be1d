#pragma once

// Temporary files and folders that a killed process left behind. Their maker holds a lock on each,
// which the system drops however the process ends.

#include <string>
#include <string_view>

#include "support/descriptor.h"

namespace tw {

/// Marks a new file or folder as in use for as long as it is open. Returns false if another process
/// took it for a leftover first.
bool mark_in_use(const Descriptor& file);

/// Removes each entry of the folder that has `mark` in its name, is this user's and is not in use.
void remove_leftovers(const std::string& folder, std::string_view mark);

}  // namespace tw
