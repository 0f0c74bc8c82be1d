#include "commands.h"

namespace tw::cli {
namespace {

Compiled compile_with_progress(const SourcePtr& source, const Options& options) {
  Compiled compiled = [&] {
    const ProgressWatcher watcher;
    return compile(source, options);
  }();
  for (const std::string& warning : compiled.model->interface().warnings)
    fmt::print(stderr, "warning: {}\n", warning);
  return compiled;
}

std::string summary(const NamedTensor& array) {
  constexpr int64_t kShown = 6;
  const Tensor& tensor = array.tensor;
  std::vector<std::string> values;
  for (int64_t i = 0; i < std::min(tensor.size(), kShown); ++i) {
    const Scalar value = Scalar::read(tensor.type(), tensor.data() + i * tensor.type().bytes());
    if (value.type.is_float()) {
      values.push_back(fmt::format("{:.6g}", value.real()));
    } else {
      values.push_back(value.type.is_signed() ? std::to_string(value.integer())
                                              : std::to_string(value.bits));
    }
  }
  if (tensor.size() > kShown) values.emplace_back("...");
  return fmt::format("{}: {}{} [{}]", array.name, tensor.type().name(), format_dims(tensor.dims()),
                     join(values));
}

void print_calls(const Benchmark& result, double compiling, int threads) {
  if (!result.kernels.empty())
    fmt::print("{:>9} {:>6} {:>8}  {:<11} {}\n", "ms", "share", "GFLOP/s", "kernel", "nodes");
  for (const KernelTime& each : result.kernels) {
    const std::string rate = each.flops > 0 && each.seconds > 0
                                 ? fmt::format("{:.1f}", each.flops / each.seconds / 1e9)
                                 : "-";
    fmt::print("{:9.3f} {:5.1f}% {:>8}  {:<11} {}\n", each.seconds * 1e3,
               each.seconds / result.seconds * 100, rate, kernel_symbol(each.call.kernel),
               join(each.call.origins));
    for (const auto& [name, seconds] : each.stages)
      fmt::print("{:9.3f} {:5.1f}% {:>8}    stage     {}\n", seconds * 1e3,
                 seconds / result.seconds * 100, "", name);
  }
  fmt::print(
      "compiled in {:.2f} s; median {:.3f} ms and fastest {:.3f} ms of {} runs with --threads {}\n",
      compiling, result.seconds * 1e3, result.fastest_seconds * 1e3, result.runs, threads);
}

void print_tokens(const std::vector<Benchmark>& results, double compiling, int threads) {
  fmt::print("loaded in {:.2f} s with --threads {}\n", compiling, threads);
  for (const Benchmark& result : results) {
    const auto tokens = static_cast<double>(result.tokens);
    fmt::print("{} of {} tokens: {:.1f} tokens/s\n", result.workload, result.tokens,
               tokens / result.seconds);
    for (const KernelTime& each : result.kernels) {
      fmt::print("{:12.2f} us per token  {:<11} {}\n", each.seconds / tokens * 1e6,
                 kernel_symbol(each.call.kernel), join(each.call.origins));
    }
  }
}

}  // namespace

void run_command(const CommandLine& args) {
  const SourcePtr source = open_source(args);
  require_stateless(*source);
  const Options options = read_options(args);
  const GivenArguments given = read_inputs(args, *source, options);
  const std::vector<NamedTensor> outputs = run(compile_with_progress(source, options), given);
  if (!args.output.empty()) write_arrays(args.output, outputs);
  for (const NamedTensor& output : outputs) fmt::print("{}\n", summary(output));
}

void bench_command(const CommandLine& args) {
  const auto start = std::chrono::steady_clock::now();
  const SourcePtr source = open_source(args);
  const Options options = read_options(args);
  const GivenArguments given = read_inputs(args, *source, options);
  const Compiled compiled = compile_with_progress(source, options);
  const std::chrono::duration<double> compiling = std::chrono::steady_clock::now() - start;

  const std::vector<Benchmark> results = bench(compiled, given, args.bench, args.trace);
  const int threads = make_target(options).threads;
  if (results[0].tokens > 0) {
    print_tokens(results, compiling.count(), threads);
  } else {
    print_calls(results[0], compiling.count(), threads);
  }
}

void tune_command(const CommandLine& args) {
  const SourcePtr source = open_source(args);
  const Options options = read_options(args);
  const Tuning found = [&] {
    const ProgressWatcher watcher;
    return tune(*source, options, read_inputs(args, *source, options), args.tuning_seconds);
  }();
  if (!found.kernels.empty())
    fmt::print("{:>10} {:>9}  {:<11} {}\n", "before, ms", "after, ms", "kernel", "settings: nodes");
  for (const TunedKernel& each : found.kernels) {
    fmt::print("{:10.3f} {:9.3f}  {:<11} {}: {}\n", each.untuned_seconds * 1e3,
               each.tuned_seconds * 1e3, kernel_symbol(each.call.kernel), each.settings,
               join(each.call.origins));
  }
  if (found.differing > 0)
    fmt::print("{} candidates were dropped with a build that gave other bytes\n", found.differing);
  fmt::print("from {:.3f} ms to {:.3f} ms with --threads {}, after {} candidates\n",
             found.untuned_seconds * 1e3, found.tuned_seconds * 1e3, make_target(options).threads,
             found.candidates);
}

void check_command(const CommandLine& args) {
  const Report report = check(*open_source(args), read_options(args));
  fmt::print("{}", to_text(report));
  std::fflush(stdout);
  if (!report.blockers.empty()) fail("'{}' cannot be compiled: {}", args.model, report.blockers[0]);
}

void show_command(const CommandLine& args) {
  const auto make_text = [&] {
    const ProgressWatcher watcher;
    return show(*open_source(args), read_options(args), args.stage);
  };
  fmt::print("{}", make_text());
}

void export_command(const CommandLine& args) {
  const ProgressWatcher watcher;
  export_to(*open_source(args), read_options(args), args.output, args.exporting);
}

}  // namespace tw::cli
