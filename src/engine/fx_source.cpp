#include "engine/fx_source.h"

namespace tw {

FxSource::FxSource(fx::FxProgram program, std::string name)
    : program_(std::move(program)), name_(std::move(name)) {}

Report FxSource::check(const Options& options) const {
  Report report;
  report.attempt([&] {
    for (const auto& [node, reason] : fx::find_refusals(program_))
      push_unique(report.blockers, reason);
    if (!report.blockers.empty()) return;
    const Graph whole = graph(options);
    report.inputs = whole.inputs;
    report.outputs = whole.outputs;
  });
  return report;
}

Graph FxSource::graph(const Options& options) const {
  if (!options.ops.empty()) fail("ops= is for ONNX models");
  return fx::import_fx(program_, options.shapes);
}

std::optional<Digest> FxSource::digest(const Options& options) const {
  std::vector<std::string> parts = {"fx", program_.text};
  for (const auto& [name, value] : program_.constants)
    parts.insert(parts.end(), {name, digest_of_tensor(value)});
  for (const auto& [input, dims] : options.shapes)
    parts.insert(parts.end(), {"shape", input, format_dims(dims)});
  return digest_of_parts({parts.begin(), parts.end()});
}

}  // namespace tw
