#pragma once

#include <llvm-c/TargetMachine.h>

#include <functional>

#include "codegen/llvm/backend.h"

namespace tw {

/// Lets `emit` fill an empty module, runs the passes on it, and gives it in the wanted form.
std::string generate(const std::function<void(LLVMModuleRef)>& emit, const char* passes,
                     LLVMCodeGenOptLevel level, const Target& target, CodeForm form);

}  // namespace tw
