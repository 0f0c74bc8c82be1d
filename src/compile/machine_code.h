#pragma once

#include "codegen/llvm/backend.h"
#include "compile/module.h"

namespace tw {

/// For each plan, one unit of code per distinct kernel that it calls, and then one for itself.
struct MachineCode {
  std::vector<std::string> prepare;
  /// Empty for a GPU.
  std::vector<std::string> run;
};

/// Works on all CPUs. The prepare plan's code is for `preparer`, and every symbol has the `prefix`.
MachineCode generate_code(const Module& module, CodeForm form, const Target& preparer,
                          const std::string& prefix = "", const CodeCache& cache = {});

}  // namespace tw
