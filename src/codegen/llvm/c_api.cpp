#include "codegen/llvm/c_api.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm/Support/CommandLine.h>

#include <mutex>

namespace tw {

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
    LLVMInitializeWebAssemblyTargetInfo();
    LLVMInitializeWebAssemblyTarget();
    LLVMInitializeWebAssemblyTargetMC();
    LLVMInitializeWebAssemblyAsmPrinter();
    LLVMInitializeWebAssemblyAsmParser();
    // It may not regroup floats anyway, and its time grows with the square of a block's length.
    // The default itself is changed, because the linker puts every option back to its default.
    static_cast<llvm::cl::opt<bool>*>(llvm::cl::getRegisteredOptions()["x86-machine-combiner"])
        ->setInitialValue(false);
  });
}

std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owned(message);
  return message != nullptr ? message : "";
}

std::string take_message(LLVMErrorRef error) {
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  return message.get();
}

void check(LLVMErrorRef error) {
  if (error != nullptr) throw InternalError(take_message(error));
}

}  // namespace tw
