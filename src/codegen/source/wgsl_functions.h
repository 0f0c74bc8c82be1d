#pragma once

#include <string>

#include "codegen/source/dialect.h"

namespace tw {

/// Defines one of the functions that make up for what WGSL lacks, after those that it calls.
/// Returns the name.
std::string define_wgsl_function(Dialect& dialect, const std::string& name);

}  // namespace tw
