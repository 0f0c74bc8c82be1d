#include "driver/compile.h"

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

Graph build_graph(const onnx::Model& source, const CompileOptions& options) {
  return optimize(onnx::import_model(source, options.shapes));
}

std::shared_ptr<Model> compile(const onnx::Model& source, const CompileOptions& options) {
  const Target target = make_target(options);
  const Graph graph = build_graph(source, options);
  const Module module = build_module(graph, target);
  return std::make_shared<Model>(module);
}

}  // namespace tw
