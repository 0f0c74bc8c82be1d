#include "compile/pipeline.h"

#include <fmt/core.h>

#include "compile/device_program.h"
#include "compile/machine_code.h"
#include "compile/why.h"

namespace tw {

Build build_program(Graph graph, const Target& target, const BuildOptions& options) {
  Build build;

  // Winograd, layouts and fusion leave one node per kernel.
  build.graph =
      options.passes ? optimize(std::move(graph), target, *options.passes) : std::move(graph);
  if (options.last == Phase::Passes) return build;

  // The rules schedule each distinct node, which is then lowered to flat vector loops or launches.
  KernelSet kernels = make_kernels(build.graph, target, options.tuned);
  // Two plans call the kernels: one that runs once on the constants, and one for each call.
  build.module = plan_module(build.graph, std::move(kernels), target);
  build.module.interface.warnings = find_cliffs(build.module);
  if (options.last == Phase::Planning) return build;

  // LLVM compiles what runs on a CPU, and a GPU gets source text.
  const Module& module = build.module;
  MachineCode code = generate_code(module, CodeForm::Object, Target::named("cpu"), options.prefix,
                                   options.code_cache);
  build.program = {module.interface, std::move(code.run)};
  if (target.gpu != nullptr) build.program.device = make_device_program(module);
  build.program.preparation = {.objects = std::move(code.prepare),
                               .symbol = prepare_symbol(options.prefix),
                               .threads = target.threads,
                               .inputs = module.prepare_inputs,
                               .copied = module.copied_weights,
                               .weight_bytes = module.weight_bytes};
  return build;
}

std::string describe_machine(const Target& target) {
  std::string text = fmt::format("{} {} {} {} {}", target.name, target.threads,
                                 target.shape.l1_bytes, target.shape.l2_bytes, describe_host());
  if (const Gpu* gpu = target.gpu)
    text += fmt::format(" {} {} {}", gpu->max_threads, gpu->shared_bytes, gpu->multiprocessors);
  return text;
}

}  // namespace tw
