#pragma once

// The results of tuning, in the cache: for each CPU and number of threads, by kernel.

#include "compile/kernels.h"

namespace tw {

TunedSettings stored_settings(const Target& target);
/// An export runs on any number of threads, so what was found for another number will do.
TunedSettings stored_settings_for_export(const Target& target);

/// Other kernels keep what they have.
void store_settings(const Target& target, const TunedSettings& found);

/// Whether what was found for one target suits the other, but for the number of threads.
bool have_same_vectors(const Target& a, const Target& b);

std::string to_text(const TunedSettings& tuned);

}  // namespace tw
