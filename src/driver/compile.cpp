#include "driver/compile.h"

#include "driver/variants.h"
#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "runtime/cpus.h"
#include "support/error.h"

namespace tw {

Target make_target(const CompileOptions& options) {
  constexpr int64_t kMaxThreads = 1024;
  const int64_t threads = options.threads.value_or(std::min(tw_available_cpus(), kMaxThreads));
  if (threads < 1 || threads > kMaxThreads)
    fail("the number of threads must be from 1 to {}, but is {}", kMaxThreads, threads);
  Target target = Target::named(options.target);
  target.threads = static_cast<int>(threads);
  return target;
}

Graph build_graph(const onnx::Model& source, const CompileOptions& options,
                  const onnx::PinnedValues& values) {
  return optimize(onnx::import_model(source, options.shapes, values, options.ops),
                  {options.winograd});
}

std::shared_ptr<Model> compile(const onnx::Model& source, const CompileOptions& options) {
  const Target target = make_target(options);
  try {
    return std::make_shared<Model>(build_module(build_graph(source, options), target));
  } catch (const NeedsInputValues&) {
    target.require_runnable();
    // The source outlives this call now, and so must its bytes.
    const onnx::Model kept =
        source.bytes.owner ? source : onnx::parse_model(Bytes::copy_of(source.bytes.view));
    return compile_on_demand(
        onnx::declared_signature(kept, options.shapes), [=](const onnx::PinnedValues& values) {
          return std::make_shared<Model>(build_module(build_graph(kept, options, values), target));
        });
  }
}

}  // namespace tw
