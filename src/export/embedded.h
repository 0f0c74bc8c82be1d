#pragma once

#include <string_view>

namespace tw {

/// A file that the build has put into the compiler, or nothing if it has not. They are the
/// templates of an export, and its runtime as bitcode for each architecture.
std::string_view embedded_file(std::string_view name);

}  // namespace tw
