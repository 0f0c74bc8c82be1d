#pragma once

#include "codegen/llvm/backend.h"
#include "driver/module.h"

namespace tw {

/// The two TwEntry functions of a module.
inline constexpr const char* kPrepareSymbol = "prepare";
inline constexpr const char* kRunSymbol = "run";

/// One unit of code per kernel, then one for each plan. They are made on all CPUs.
std::vector<std::string> generate_code(const Module& module, CodeForm form);

}  // namespace tw
