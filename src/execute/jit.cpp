#include "execute/jit.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>

#include <bit>

#include "codegen/llvm/c_api.h"
#include "support/error.h"

namespace tw {
namespace {

void note_error(void* errors, LLVMErrorRef error) {
  *static_cast<std::string*>(errors) += take_message(error);
}

}  // namespace

LoadedCode::LoadedCode(const std::vector<std::string>& objects) {
  initialize_llvm();
  LLVMOrcLLJITRef jit = nullptr;
  check(LLVMOrcCreateLLJIT(&jit, nullptr));
  jit_ = std::shared_ptr<LLVMOrcOpaqueLLJIT>(
      jit, [](LLVMOrcLLJITRef done) { LLVMConsumeError(LLVMOrcDisposeLLJIT(done)); });
  LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), note_error,
                                          link_errors_.get());
  for (const std::string& object : objects) {
    check(LLVMOrcLLJITAddObjectFile(
        jit, LLVMOrcLLJITGetMainJITDylib(jit),
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "tilewright")));
  }
}

TwEntry LoadedCode::entry(const std::string& symbol) const {
  LLVMOrcExecutorAddress address = 0;
  check(LLVMOrcLLJITLookup(static_cast<LLVMOrcLLJITRef>(jit_.get()), &address, symbol.c_str()));
  // The lookup can succeed although a kernel that the entry calls could not be linked.
  ensure(link_errors_->empty(), *link_errors_);
  return std::bit_cast<TwEntry>(address);
}

}  // namespace tw
