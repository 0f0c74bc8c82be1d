#include "driver/show.h"

#include "driver/machine_code.h"
#include "ir/printer.h"
#include "support/error.h"

namespace tw {

const std::vector<std::string>& stage_names() {
  static const std::vector<std::string> names = {"graph",   "plan", "schedule",
                                                 "lowered", "llvm", "asm"};
  return names;
}

std::string show(const Graph& graph, const Target& target, std::string_view stage) {
  if (!contains(stage_names(), std::string(stage)))
    fail("unknown stage '{}'. The stages are: {}", stage, join(stage_names()));
  if (stage == "graph") return to_text(graph);
  const Module module = build_module(graph, target);
  if (stage == "plan")
    return fmt::format("# prepare\n{}\n# run\n{}", to_text(module.prepare), to_text(module.run));
  if (stage == "llvm" || stage == "asm") {
    const MachineCode code =
        generate_code(module, stage == "llvm" ? CodeForm::LlvmIr : CodeForm::Assembly, target);
    return join(concat(code.run, code.prepare), "\n");
  }
  std::vector<std::string> scripts;
  for (const Kernel& kernel : module.kernels) {
    Function func = stage == "schedule" ? kernel.scheduled : kernel.lowered.func;
    func.name = kernel_symbol(scripts.size());
    scripts.push_back(to_script(func));
  }
  return join(scripts, "\n\n");
}

}  // namespace tw
