#pragma once

#include "codegen/llvm/backend.h"
#include "compile/module.h"

namespace tw {

/// The two TwEntry functions of a module.
inline std::string prepare_symbol(const std::string& prefix = "") { return prefix + "prepare"; }
inline std::string run_symbol(const std::string& prefix = "") { return prefix + "run"; }

/// For each plan, one unit of code per kernel that it calls, and then one for itself.
struct MachineCode {
  std::vector<std::string> prepare;
  std::vector<std::string> run;
};

/// Works on all CPUs. The prepare plan's code is for `preparer`, and every symbol has the `prefix`.
MachineCode generate_code(const Module& module, CodeForm form, const Target& preparer,
                          const std::string& prefix = "");

}  // namespace tw
