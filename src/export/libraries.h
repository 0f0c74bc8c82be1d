#pragma once

#include "target/target.h"

namespace tw {

/// The objects as one.
std::string merge_objects(const std::vector<std::string>& objects);

/// A shared library that shows only the symbols that start with `prefix`. It needs glibc 2.17 or
/// later, and no file of the target system is needed to make it.
std::string make_shared_library(const std::string& object, Architecture architecture,
                                const std::string& file_name, const std::string& prefix);

}  // namespace tw
