#pragma once

// Machine code through LLVM. No LLVM type appears here, since its headers are slow to compile.

#include <string>

#include "lower/lower.h"
#include "plan/plan.h"
#include "support/digest.h"
#include "target/target.h"

namespace tw {

enum class CodeForm : std::uint8_t { Object, Assembly, LlvmIr };

/// Gives what `make` gave earlier for the same key, or else calls it. Threads may call it at once.
using CodeCache =
    std::function<std::string(const Digest& key, const std::function<std::string()>& make)>;

struct KernelCode {
  std::string symbol;
  std::string code;
};

// Each call makes one unit of code, and may run beside others.

/// A function that takes a TwContext* and then the kernel's parameters.
std::string generate_kernel(const Function& lowered, const std::string& symbol,
                            const Target& target, CodeForm form);
/// The same as object code whose symbol is `prefix` and a digest of the kernel, so that it serves
/// any plan. `cache` may be empty.
KernelCode generate_shared_kernel(const Function& lowered, const std::string& prefix,
                                  const Target& target, const CodeCache& cache);
/// A TwEntry. `kernels` has the symbol of each kernel that it calls.
std::string generate_plan(const Plan& plan, const std::string& symbol,
                          const std::map<size_t, std::string>& kernels, const Target& target,
                          CodeForm form);

/// What code for the target "cpu" depends on: this machine's processor, and LLVM's version.
std::string describe_host();

}  // namespace tw
