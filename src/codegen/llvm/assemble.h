#pragma once

// Object code that is not a model's own: the runtime of an export, and glue for the linker.

#include <functional>
#include <optional>

#include "target/target.h"

namespace tw {

/// The name under which others see a symbol, or nothing to hide it.
using Renaming = std::function<std::optional<std::string>(const std::string&)>;

/// Joins modules of LLVM IR, in text or in bitcode, into an object that any CPU of the
/// architecture runs.
std::string assemble(const std::vector<std::string_view>& modules, Architecture architecture,
                     const Renaming& rename = nullptr);

}  // namespace tw
