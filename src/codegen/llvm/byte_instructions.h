#pragma once

// The emitter calls the portable routines for vectors of dot_bytes and look_up_bytes. Once values
// are in registers, and it shows how large their bytes can be, the CPU's instructions take over.

#include <llvm-c/TargetMachine.h>

namespace tw {

bool has_byte_operations(LLVMModuleRef module);
void select_byte_instructions(LLVMModuleRef module, LLVMTargetMachineRef machine);

}  // namespace tw
