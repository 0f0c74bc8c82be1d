#include "compile/show.h"

#include "compile/device_program.h"
#include "compile/machine_code.h"
#include "compile/why.h"
#include "ir/printer.h"
#include "support/error.h"

namespace tw {

const std::vector<std::string>& stage_names() {
  static const std::vector<std::string> names = {"graph", "plan", "schedule", "lowered",
                                                 "llvm",  "asm",  "source",   "why"};
  return names;
}

std::string show_stage(Graph graph, const Target& target, BuildOptions options,
                       std::string_view stage) {
  if (stage.empty()) stage = target.gpu != nullptr ? "source" : "graph";
  if (!contains(stage_names(), std::string(stage)))
    fail("unknown stage '{}'. The stages are: {}", stage, join(stage_names()));
  const bool is_cpu_stage = stage == "llvm" || stage == "asm";
  if (target.gpu != nullptr ? is_cpu_stage : stage == "source") {
    fail("target '{}' has no stage '{}'. Its code is at the stage {}", target.name, stage,
         is_cpu_stage ? "'source'" : "'llvm' or 'asm'");
  }
  options.last = stage == "graph" ? Phase::Passes : Phase::Planning;
  Build build = build_program(std::move(graph), target, options);
  if (stage == "graph") return to_text(build.graph);
  Module& module = build.module;
  if (stage == "why") return explain(module);
  if (target.gpu != nullptr && (stage == "source" || stage == "plan")) {
    const DeviceProgram program = make_device_program(module);
    if (stage == "source") return program.source;
    module.run = program.plan;
  }
  if (stage == "plan")
    return fmt::format("# prepare\n{}\n# run\n{}", to_text(module.prepare), to_text(module.run));
  if (is_cpu_stage) {
    const MachineCode code =
        generate_code(module, stage == "llvm" ? CodeForm::LlvmIr : CodeForm::Assembly, target);
    return join(concat(code.run, code.prepare), "\n");
  }
  std::vector<std::string> scripts;
  for (const ModuleKernel& kernel : module.kernels) {
    Function func = stage == "schedule" ? kernel.scheduled : kernel.lowered.func;
    func.name = kernel_symbol(scripts.size());
    scripts.push_back(to_script(func));
  }
  return join(scripts, "\n\n");
}

}  // namespace tw
