#include "codegen/llvm/assemble.h"

#include <llvm-c/Comdat.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>

#include "codegen/llvm/c_api.h"
#include "codegen/llvm/generate.h"

namespace tw {
namespace {

void link_in(LLVMModuleRef into, std::string_view code) {
  LLVMModuleRef parsed = nullptr;
  char* message = nullptr;
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(code.data(), code.size(), "tilewright");
  const bool is_broken =
      LLVMParseIRInContext(LLVMGetModuleContext(into), buffer, &parsed, &message) != 0;
  ensure(!is_broken, take_message(message));
  LLVMSetTarget(parsed, LLVMGetTarget(into));
  LLVMSetDataLayout(parsed, LLVMGetDataLayoutStr(into));
  ensure(LLVMLinkModules2(into, parsed) == 0, "modules of LLVM IR do not link");
}

std::vector<LLVMValueRef> definitions_in(LLVMModuleRef module) {
  std::vector<LLVMValueRef> values;
  for (auto* each = LLVMGetFirstFunction(module); each != nullptr; each = LLVMGetNextFunction(each))
    values.push_back(each);
  for (auto* each = LLVMGetFirstGlobal(module); each != nullptr; each = LLVMGetNextGlobal(each))
    values.push_back(each);
  for (auto* each = LLVMGetFirstGlobalAlias(module); each != nullptr;
       each = LLVMGetNextGlobalAlias(each))
    values.push_back(each);
  return filter(values, [](LLVMValueRef value) {
    return LLVMIsDeclaration(value) == 0 && LLVMGetLinkage(value) != LLVMPrivateLinkage;
  });
}

void rename_all(LLVMModuleRef module, const Renaming& rename) {
  std::vector<std::pair<LLVMValueRef, std::string>> renamed;
  for (LLVMValueRef value : definitions_in(module)) {
    size_t length = 0;
    const std::string old = LLVMGetValueName2(value, &length);
    const std::optional<std::string> name = rename(old);
    renamed.emplace_back(value, name.value_or("runtime." + old));
    // Names are freed before any is given, since a new one may be the old one of another.
    LLVMSetValueName2(value, "", 0);
    if (name) continue;
    if (LLVMIsAGlobalObject(value) != nullptr) LLVMSetComdat(value, nullptr);
    LLVMSetLinkage(value, LLVMInternalLinkage);
  }
  for (const auto& [value, name] : renamed) LLVMSetValueName2(value, name.data(), name.size());
}

}  // namespace

std::string assemble(const std::vector<std::string_view>& modules, Architecture architecture,
                     const Renaming& rename) {
  const Target baseline{.name = "baseline",
                        .architecture = architecture,
                        .cpu = architecture == Architecture::X86 ? "x86-64" : "generic"};
  const auto emit = [&](LLVMModuleRef module) {
    for (const std::string_view code : modules) link_in(module, code);
    if (rename) rename_all(module, rename);
  };
  return generate(emit, "globaldce", LLVMCodeGenLevelDefault, baseline, CodeForm::Object);
}

}  // namespace tw
