#pragma once

// Machine code through LLVM. No LLVM type appears here, since its headers are slow to compile.

#include <string>

#include "lower/lower.h"
#include "plan/plan.h"
#include "target/target.h"

namespace tw {

enum class CodeForm : std::uint8_t { Object, Assembly, LlvmIr };

/// The symbol of the kernel at this position in its module.
std::string kernel_symbol(size_t position);

// Each call makes one unit of code, and may run beside others.

/// A function that takes a TwContext* and then the kernel's parameters.
std::string generate_kernel(const Function& lowered, const std::string& symbol,
                            const Target& target, CodeForm form);
/// A TwEntry.
std::string generate_plan(const Plan& plan, const std::string& symbol, const Target& target,
                          CodeForm form);

}  // namespace tw
