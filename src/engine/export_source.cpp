#include "engine/export_source.h"

#include "engine/kernel_source.h"
#include "script/parser.h"

namespace tw {
namespace {

Prototype read_prototype(const ExportedLibrary& library) {
  const Function header = parse_function(library.manifest().prototype);
  std::vector<Parameter> signature = signature_of(header);
  if (signature.size() != library.interface().inputs.size())
    fail("its library belongs to another kernel");
  for (size_t i = 0; i < signature.size(); ++i) signature[i].is_output = library.writes(i);
  return {header, signature};
}

[[noreturn]] void refuse_as_compiled(std::string_view consequence) {
  fail("an export is already compiled, {}. Give the model that it was made from", consequence);
}

}  // namespace

ExportSource::ExportSource(const std::string& folder) : library_(folder) {
  if (library_.manifest().prototype.empty()) return;
  prototype_ = in_context(fmt::format("'{}' is not a usable export", folder),
                          [&] { return read_prototype(library_); });
}

Report ExportSource::check(const Options& options) const {
  const Interface interface = library_.interface();
  Report report =
      prototype_ ? report_parameters(*prototype_) : Report{interface.inputs, interface.outputs};
  report.notes = {"exported for: " + join(library_.manifest().targets)};
  report.attempt([&] { load(options); });
  return report;
}

Graph ExportSource::graph(const Options& /*options*/) const {
  fail("'{}' is already an export, which keeps only machine code. Start from its model", folder());
}

std::shared_ptr<const Model> ExportSource::load(const Options& options) const {
  if (options.target != "cpu") refuse_as_compiled("so it takes no target");
  if (!options.winograd) refuse_as_compiled("so Winograd cannot be turned off");
  if (!options.ops.empty()) refuse_as_compiled("so no operator can be bound");
  return library_.load(make_target(options).threads);
}

std::vector<Benchmark> ExportSource::bench(const std::shared_ptr<const Model>& model,
                                           const Options& options, const GivenArguments& given,
                                           const BenchOptions& how) const {
  if (how.profile) refuse_as_compiled("and has no profile");
  return Source::bench(model, options, given, how);
}

}  // namespace tw
