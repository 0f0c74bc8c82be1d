#include "codegen/llvm/backend.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <array>

#include "codegen/llvm/byte_instructions.h"
#include "codegen/llvm/c_api.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/generate.h"
#include "codegen/llvm/wasm.h"

namespace tw {
namespace {

/// The IR already has its vectors and its unrolling, so it needs only cleaning up.
constexpr const char* kKernelPasses =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse<memssa>)";
constexpr const char* kPlanPasses = "function(early-cse,simplifycfg)";

using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

const char* triple_of(const Target& target) {
  switch (target.architecture) {
    case Architecture::X86: return "x86_64-unknown-linux-gnu";
    case Architecture::AArch64: return "aarch64-unknown-linux-gnu";
    default: return "wasm32-unknown-unknown";
  }
}

Machine make_machine(const Target& target, LLVMCodeGenOptLevel level) {
  initialize_llvm();
  LLVMTargetRef architecture = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(triple_of(target), &architecture, &message) != 0) {
    fail("this LLVM cannot make code for '{}': {}", target.name, take_message(message));
  }
  const bool is_host = target.cpu.empty();
  const std::string cpu = is_host ? take_message(LLVMGetHostCPUName()) : target.cpu;
  const std::string features =
      is_host ? take_message(LLVMGetHostCPUFeatures())
              : join(map(target.features, [](const std::string& name) { return "+" + name; }), ",");
  const LLVMRelocMode relocation =
      target.architecture == Architecture::Wasm ? LLVMRelocStatic : LLVMRelocPIC;
  return Machine(LLVMCreateTargetMachine(architecture, triple_of(target), cpu.c_str(),
                                         features.c_str(), level, relocation, LLVMCodeModelSmall));
}

/// A module for one target, from its making to its code.
class TargetModule {
 public:
  TargetModule(const Target& target, LLVMCodeGenOptLevel level)
      : target_(target),
        machine_(make_machine(target, level)),
        context_(LLVMContextCreate()),
        module_(LLVMModuleCreateWithNameInContext("tilewright", context_.get())) {
    const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
        LLVMCreateTargetDataLayout(machine_.get()));
    LLVMSetTarget(module(), triple_of(target));
    LLVMSetModuleDataLayout(module(), layout.get());
  }

  LLVMModuleRef module() const { return module_.get(); }

  /// Stands for the module as it is now, and for the machine.
  Digest digest() const {
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> bitcode(
        LLVMWriteBitcodeToMemoryBuffer(module()));
    return digest_of_parts({{LLVMGetBufferStart(bitcode.get()), LLVMGetBufferSize(bitcode.get())},
                            take_message(LLVMGetTargetMachineCPU(machine_.get())),
                            take_message(LLVMGetTargetMachineFeatureString(machine_.get()))});
  }

  std::string compile(const char* passes, CodeForm form) const;

 private:
  const Target& target_;
  Machine machine_;
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
};

std::string TargetModule::compile(const char* passes, CodeForm form) const {
  char* message = nullptr;
  const bool is_broken = LLVMVerifyModule(module(), LLVMReturnStatusAction, &message) != 0;
  ensure(!is_broken, take_message(message));
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  if (has_byte_operations(module())) {
    check(LLVMRunPasses(module(), "function(sroa)", machine_.get(), options.get()));
    select_byte_instructions(module(), target_, machine_.get());
  }
  check(LLVMRunPasses(module(), passes, machine_.get(), options.get()));
  if (target_.architecture == Architecture::Wasm) adapt_to_wasm(module());
  if (form == CodeForm::LlvmIr) return take_message(LLVMPrintModuleToString(module()));

  LLVMMemoryBufferRef output = nullptr;
  const LLVMCodeGenFileType type = form == CodeForm::Object ? LLVMObjectFile : LLVMAssemblyFile;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module(), type, &message, &output) != 0) {
    throw InternalError(take_message(message));
  }
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> code(output);
  return {LLVMGetBufferStart(output), LLVMGetBufferSize(output)};
}

}  // namespace

std::string generate(const std::function<void(LLVMModuleRef)>& emit, const char* passes,
                     LLVMCodeGenOptLevel level, const Target& target, CodeForm form) {
  const TargetModule unit(target, level);
  emit(unit.module());
  return unit.compile(passes, form);
}

std::string describe_host() {
  std::array<unsigned, 3> version{};
  LLVMGetVersion(version.data(), &version[1], &version[2]);
  return fmt::format("LLVM {}.{}.{} {} {}", version[0], version[1], version[2],
                     take_message(LLVMGetHostCPUName()), take_message(LLVMGetHostCPUFeatures()));
}

std::string generate_kernel(const Function& lowered, const std::string& symbol,
                            const Target& target, CodeForm form) {
  const auto emit = [&](LLVMModuleRef module) { emit_kernel(module, lowered, symbol); };
  return generate(emit, kKernelPasses, LLVMCodeGenLevelDefault, target, form);
}

KernelCode generate_shared_kernel(const Function& lowered, const std::string& prefix,
                                  const Target& target, const CodeCache& cache) {
  const TargetModule unit(target, LLVMCodeGenLevelDefault);
  LLVMContextSetDiscardValueNames(LLVMGetModuleContext(unit.module()), 1);
  const std::string unnamed = prefix + "kernel";
  emit_kernel(unit.module(), lowered, unnamed);
  const Digest digest = unit.digest();
  const std::string symbol = fmt::format("{}_{}", unnamed, digest);
  LLVMSetValueName2(LLVMGetNamedFunction(unit.module(), unnamed.c_str()), symbol.data(),
                    symbol.size());
  const auto make = [&] { return unit.compile(kKernelPasses, CodeForm::Object); };
  return {symbol, cache ? cache(digest, make) : make()};
}

std::string generate_plan(const Plan& plan, const std::string& symbol,
                          const std::map<size_t, std::string>& kernels, const Target& target,
                          CodeForm form) {
  // A plan is one long function that runs each instruction once: quick compilation matters more.
  const auto emit = [&](LLVMModuleRef module) { emit_plan(module, plan, symbol, kernels); };
  return generate(emit, kPlanPasses, LLVMCodeGenLevelNone, target, form);
}

}  // namespace tw
