#include "engine/engine.h"

#include "engine/tuned.h"
#include "export/export.h"
#include "target/gpu.h"

namespace tw {
namespace {

/// Where a library will run is unknown, so its work is divided for a small machine.
constexpr int64_t kExportThreads = 4;

std::string choose_name(const Source& source, const std::string& wanted) {
  if (wanted.empty()) return safe_name(source.name());
  if (safe_name(wanted) != wanted)
    fail("'{}' cannot be part of a name in C. Try '{}'", wanted, safe_name(wanted));
  return wanted;
}

std::vector<Target> choose_targets(const Options& options, std::vector<std::string> names) {
  if (names.empty()) names = {options.target};
  return map(names, [&](const std::string& name) {
    return make_target({name, options.threads.value_or(kExportThreads)});
  });
}

}  // namespace

Report check(const Source& source, const Options& options) {
  Report report = source.check(options);
  report.attempt([&] { make_target(options); });
  return report;
}

Compiled compile(const SourcePtr& source, const Options& options) {
  return {source, options, source->load(options)};
}

std::string show(const Source& source, const Options& options, std::string_view stage) {
  const Target target = make_target(options);
  return show_stage(source.graph(options), target, source.build_options(options), stage);
}

std::string emit(const Source& source, const std::string& language) {
  if (language == "llvm" || language == "asm") return show(source, {}, language);
  const std::vector<std::string> names =
      map(known_gpus(), [](const Gpu& gpu) { return std::string(gpu.name); });
  if (!contains(names, language))
    fail("cannot emit '{}'. The choices are: llvm, asm, {}", language, join(names));
  return show(source, {language}, "source");
}

std::vector<NamedTensor> run(const Compiled& compiled, const GivenArguments& given) {
  require_stateless(*compiled.source);
  compiled.source->require_numbers();
  const BoundArguments bound = bind_arguments(*compiled.model, compiled.source->prototype(), given);
  return concat(compiled.model->run(bound.arrays), bound.written);
}

std::vector<Benchmark> bench(const Compiled& compiled, const GivenArguments& given,
                             const BenchOptions& options, const std::string& trace_file) {
  std::vector<Benchmark> results =
      compiled.source->bench(compiled.model, compiled.options, given,
                             {options.seconds, options.profile || !trace_file.empty()});
  if (!trace_file.empty()) write_file(trace_file, to_trace(results));
  for (Benchmark& result : results) {
    if (!options.profile) result.kernels.clear();
  }
  return results;
}

void export_to(const Source& source, const Options& options, const std::string& folder,
               const ExportOptions& how) {
  source.require_numbers();
  ExportContent content{.name = choose_name(source, how.name),
                        .targets = choose_targets(options, how.targets)};
  if (source.prototype() != nullptr) content.prototype = *source.prototype();
  content.tuned_for = [&](const Target& target) {
    const bool is_alike = have_same_vectors(target, Target::named(options.target));
    TunedSettings tuned = is_alike ? options.tuned : TunedSettings();
    tuned.merge(stored_settings_for_export(target));
    return tuned;
  };
  source.add_to_export(content, options);
  content.passes = source.build_options(options).passes;
  write_export(content, folder);
}

void require_stateless(const Source& source) {
  if (source.kind() == SourceKind::LanguageModel)
    fail("'{}' is a language model. Use generate, chat, bench, check or show", source.name());
}

}  // namespace tw
