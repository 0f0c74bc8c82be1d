#include "engine/kernel_source.h"

#include "script/parser.h"

namespace tw {

KernelSource::KernelSource(Function func, FunctionOptions options)
    : func_(std::move(func)), options_(std::move(options)) {
  for (auto& [name, constant] : options_.constants) constant = TensorView::of(constant).copy();
  const auto is_passed = [&](const Param& param) {
    const auto* buffer = std::get_if<Buffer>(&param);
    return buffer == nullptr || !options_.constants.contains((*buffer)->name);
  };
  prototype_ = {{func_.name, filter(func_.params, is_passed), make_seq({})},
                signature_of(func_, options_)};
}

Report KernelSource::check(const Options& options) const {
  Report report = report_parameters(prototype_);
  report.attempt([&] { graph(options); });
  return report;
}

Graph KernelSource::graph(const Options& /*options*/) const { return graph_of(func_, options_); }

Function read_function(const std::string& path, const std::string& name) {
  return parse_function(map_file(path).view, {.file = path, .function = name});
}

Report report_parameters(const Prototype& prototype) {
  Report report;
  for (size_t i = 0; i < prototype.signature.size(); ++i) {
    const Parameter& parameter = prototype.signature[i];
    (parameter.is_output ? report.outputs : report.inputs)
        .push_back(parameter.is_scalar ? Buffer(parameter.name, parameter.type, {})
                                       : std::get<Buffer>(prototype.header.params[i]));
  }
  return report;
}

}  // namespace tw
