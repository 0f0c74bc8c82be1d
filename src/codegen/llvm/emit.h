#pragma once

// Each of these adds one exported function to a module.

#include <llvm-c/Types.h>

#include "ir/stmt.h"
#include "plan/plan.h"

namespace tw {

void emit_kernel(LLVMModuleRef module, const Function& lowered, const std::string& symbol);
void emit_plan(LLVMModuleRef module, const Plan& plan, const std::string& symbol,
               const std::map<size_t, std::string>& kernels);

}  // namespace tw
