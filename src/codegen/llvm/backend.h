#pragma once

// Machine code through LLVM. No LLVM type appears here, since its headers are slow to compile.

#include <string>

#include "lower/lower.h"
#include "plan/plan.h"
#include "target/target.h"

namespace tw {

enum class CodeForm : std::uint8_t { Object, Assembly, LlvmIr };

// Each call makes one unit of code, and may run beside others.

/// A function that takes a TwContext* and then the kernel's parameters.
std::string generate_kernel(const Function& lowered, const std::string& symbol,
                            const Target& target, CodeForm form);
/// A TwEntry. It calls each kernel by its symbol, with `prefix` in front.
std::string generate_plan(const Plan& plan, const std::string& symbol, const std::string& prefix,
                          const Target& target, CodeForm form);

/// What code for the target "cpu" depends on: this machine's processor, and LLVM's version.
std::string describe_host();

}  // namespace tw
