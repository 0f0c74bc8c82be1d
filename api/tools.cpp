#include "tilewright/tools.h"

#include "convert.h"
#include "llm/language_model.h"

namespace tilewright {
namespace {

/// A Source holds a Compiled, whose model is null if nothing has been compiled yet.
template <class Make>
void hold(Source& face, const Make& make) {
  guarded([&] { Access::fill(face, std::make_shared<tw::Compiled>(make())); });
}

tw::Compiled kernel_source(const PrimFunc& func, bool is_scheduled, const Options& options) {
  return {std::make_shared<tw::KernelSource>(function_of(func), tw::FunctionOptions{is_scheduled}),
          to_options(options)};
}

DeclaredArray to_declared(const tw::Buffer& value) {
  DeclaredArray array{value->name, value->type.name()};
  for (const tw::Expr& extent : value->shape) {
    if (extent.as_int()) {
      array.shape.emplace_back(*extent.as_int());
    } else {
      array.shape.emplace_back(tw::extent_name(extent));
    }
  }
  return array;
}

Timing to_timing(const tw::Benchmark& result) {
  const auto convert = [](const tw::KernelTime& each) {
    return KernelTime{tw::kernel_symbol(each.call.kernel), each.call.origins, each.seconds,
                      each.flops, each.stages};
  };
  return {result.tokens, result.runs, result.seconds, result.fastest_seconds,
          tw::map(result.kernels, convert)};
}

}  // namespace

Source::Source(const std::filesystem::path& path, const Options& options) {
  hold(*this,
       [&] { return tw::Compiled{tw::open(path, tw::llm::open_checkpoint), to_options(options)}; });
}

Source::Source(const char* path, const Options& options)
    : Source(std::filesystem::path(path), options) {}

Source::Source(std::span<const std::byte> bytes, const Options& options) {
  hold(*this, [&] { return tw::Compiled{open_bytes(bytes), to_options(options)}; });
}

Source::Source(const PrimFunc& func, const Options& options) {
  hold(*this, [&] { return kernel_source(func, false, options); });
}

Source::Source(const Schedule& schedule, const Options& options) {
  hold(*this, [&] { return kernel_source(schedule.func(), true, options); });
}

Source::Source(const Model& model) {
  hold(*this, [&] { return compiled_in(model); });
}

Source::Source(const Kernel& kernel) {
  hold(*this, [&] { return compiled_in(kernel); });
}

Source::Source(const LanguageModel& model) {
  hold(*this, [&] { return Access::unwrap<tw::llm::LanguageModel>(model).compiled(); });
}

Report check(const Source& source) {
  return guarded([&] {
    const tw::Compiled& held = compiled_in(source);
    const tw::Report report = tw::check(*held.source, held.options);
    return Report{tw::map(report.inputs, to_declared), tw::map(report.outputs, to_declared),
                  report.blockers, tw::to_text(report)};
  });
}

std::string show(const Source& source, std::string_view stage) {
  return guarded([&] {
    const tw::Compiled& held = compiled_in(source);
    return tw::show(*held.source, held.options, stage);
  });
}

std::string Model::explain() const { return show(*this, "why"); }
std::string Kernel::explain() const { return show(*this, "why"); }

std::map<std::string, Timing> bench(const Source& source, const BenchOptions& options) {
  return guarded([&] {
    tw::GivenArguments given{to_tensors(options.inputs), options.shapes};
    for (const auto& [name, number] : options.numbers)
      given.numbers[name] = std::visit([](auto value) { return fmt::format("{}", value); }, number);
    const tw::Compiled& held = compiled_in(source);
    std::map<std::string, Timing> timings;
    for (const tw::Benchmark& result :
         tw::bench(held.model ? held : tw::compile(held.source, held.options), given,
                   {options.seconds, options.profile}, options.trace))
      timings[result.workload] = to_timing(result);
    return timings;
  });
}

}  // namespace tilewright
