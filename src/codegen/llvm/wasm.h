#pragma once

// What WebAssembly needs done differently.

#include <llvm-c/Types.h>

namespace tw {

/// a * b + c, to within a unit of its last place however much cancels. WebAssembly has no such
/// instruction, and the periodic functions cannot do without.
LLVMValueRef emulate_fma(LLVMBuilderRef builder, LLVMValueRef a, LLVMValueRef b, LLVMValueRef c);

/// Runs after the optimiser, and before instructions are chosen.
void adapt_to_wasm(LLVMModuleRef module);

}  // namespace tw
