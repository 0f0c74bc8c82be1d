#pragma once

// The emitter calls the portable routines for vectors of dot products and look-ups. Once values
// are in registers, and it shows how large their bytes can be, the CPU's instructions take over.

#include <llvm-c/TargetMachine.h>

#include "target/target.h"

namespace tw {

bool has_byte_operations(LLVMModuleRef module);
void select_byte_instructions(LLVMModuleRef module, const Target& target,
                              LLVMTargetMachineRef machine);

}  // namespace tw
