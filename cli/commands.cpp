#include "commands.h"

#include <charconv>
#include <filesystem>

#include "compile/show.h"
#include "engine/compile.h"
#include "engine/function_arguments.h"
#include "execute/benchmark.h"
#include "export/export.h"
#include "export/load.h"
#include "import/onnx/check.h"
#include "script/parser.h"
#include "support/error.h"
#include "support/files.h"
#include "support/npy.h"
#include "support/progress.h"

namespace tw::cli {
namespace {

std::pair<std::string, Dims> parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  const auto reject = [&] {
    fail("--shape takes a name and extents, as in image=1,3,224,224, but got '{}'", text);
  };
  if (equals == std::string::npos) reject();
  Dims dims;
  const char* end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at < end;) {
    const auto [next, error] = std::from_chars(at, end, dims.emplace_back());
    if (error != std::errc() || (next != end && *next != ',' && *next != 'x')) reject();
    at = next + 1;
  }
  return {text.substr(0, equals), dims};
}

std::pair<std::string, Function> parse_op(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos)
    fail("--op takes an operator and a file, as in my.domain::Op=op.py, but got '{}'", text);
  ParseOptions options{.file = text.substr(equals + 1)};
  std::error_code ignored;
  if (const size_t colon = options.file.rfind(':');
      colon != std::string::npos && !std::filesystem::exists(options.file, ignored)) {
    options.function = options.file.substr(colon + 1);
    options.file.resize(colon);
  }
  return {text.substr(0, equals), parse_function(map_file(options.file).view, options)};
}

CompileOptions options_of(const CommandLine& args) {
  CompileOptions options{.target = args.target, .threads = args.threads, .winograd = args.winograd};
  for (const std::string& text : args.shapes) options.shapes.insert(parse_shape(text));
  for (const std::string& text : args.ops) options.ops.insert(parse_op(text));
  return options;
}

bool is_kernel(const CommandLine& args) { return args.model.ends_with(".py"); }

bool is_export(const CommandLine& args) {
  std::error_code ignored;
  return std::filesystem::is_directory(args.model, ignored);
}

Function read_kernel(const CommandLine& args) {
  return parse_function(map_file(args.model).view, {.file = args.model, .function = args.function});
}

Recipe recipe_of(const CommandLine& args) {
  const CompileOptions options = options_of(args);
  if (is_export(args)) return {ExportSource{args.model}, options};
  if (is_kernel(args)) return {KernelSource{read_kernel(args)}, options};
  return {OnnxSource(onnx::read_model(args.model)), options};
}

bool is_number(const std::string& text) {
  double value = 0;
  const char* end = text.data() + text.size();
  return !text.empty() && std::from_chars(text.data(), end, value).ptr == end;
}

/// An array from a bare .npy file has no name yet.
GivenArguments read_inputs(const CommandLine& args) {
  GivenArguments given{.shapes = options_of(args).shapes};
  for (const std::string& text : args.inputs) {
    std::error_code ignored;
    const size_t equals =
        std::filesystem::exists(text, ignored) ? std::string::npos : text.find('=');
    const std::string value = text.substr(equals + 1);
    if ((is_kernel(args) || is_export(args)) && equals != std::string::npos && is_number(value)) {
      given.numbers[text.substr(0, equals)] = value;
      continue;
    }
    std::vector<NamedTensor> arrays = read_arrays(value);
    if (equals != std::string::npos) {
      if (arrays.size() != 1)
        fail("'{}' names one input, but the file has {} arrays", text, arrays.size());
      arrays[0].name = text.substr(0, equals);
    }
    given.arrays = concat(given.arrays, arrays);
  }
  return given;
}

/// Gives each unnamed array to the first input that has none.
std::vector<NamedTensor> named(std::vector<NamedTensor> inputs, const std::vector<Buffer>& params) {
  for (NamedTensor& input : inputs) {
    if (!input.name.empty()) continue;
    const auto is_free = [&](const Buffer& declared) {
      return std::ranges::count(inputs, declared->name, &NamedTensor::name) == 0;
    };
    const auto free = std::ranges::find_if(params, is_free);
    if (free == params.end())
      fail("the model has {} inputs, but {} arrays are given", params.size(), inputs.size());
    input.name = (*free)->name;
  }
  return inputs;
}

/// A compiled file, and what the command line gives it.
struct Invocation {
  std::shared_ptr<const Model> model;
  CompletedArguments inputs;
  /// A kernel's outputs are among its inputs.
  std::vector<NamedTensor> written;
};

Invocation model_job(const std::shared_ptr<Model>& model, const GivenArguments& given) {
  if (!given.numbers.empty())
    fail("input '{}' must be a file, not a number", given.numbers.begin()->first);
  return {model, {named(given.arrays, model->inputs())}};
}

/// It has no model yet.
Invocation kernel_job(const Function& func, const std::vector<Parameter>& signature,
                      GivenArguments given) {
  given.arrays = named(given.arrays, func.buffer_params());
  Invocation job{.inputs = complete_arguments(func, signature, given)};
  for (const Parameter& param : signature) {
    if (param.is_output)
      job.written.push_back(*std::ranges::find(job.inputs.arrays, param.name, &NamedTensor::name));
  }
  return job;
}

Invocation export_job(const CommandLine& args, const GivenArguments& given) {
  if (args.target != "cpu" || !args.winograd || !args.ops.empty() || args.profile ||
      !args.trace.empty())
    fail("an export is already compiled, and has no profile. Give the model that it was made from");
  const LoadedExport loaded = load_export(args.model, args.threads);
  Invocation job = loaded.prototype ? kernel_job(*loaded.prototype, loaded.signature, given)
                                    : model_job(loaded.model, given);
  job.model = loaded.model;
  if (!loaded.prototype) job.inputs.sizes = sizes_in_shapes(*job.model, given.shapes);
  return job;
}

Invocation load(const CommandLine& args, const GivenArguments& given) {
  const ProgressWatcher watcher;
  if (is_export(args)) return export_job(args, given);
  if (!is_kernel(args))
    return model_job(compile(onnx::read_model(args.model), options_of(args)), given);
  const Function func = read_kernel(args);
  Invocation job = kernel_job(func, signature_of(func), given);
  job.model = compile(KernelSource{func}, options_of(args))->model();
  return job;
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

void print_profile(const Benchmark& result) {
  fmt::print("{:>9} {:>6} {:>8}  {:<11} {}\n", "ms", "share", "GFLOP/s", "kernel", "nodes");
  for (const KernelTime& each : result.kernels) {
    const std::string rate = each.flops > 0 && each.seconds > 0
                                 ? fmt::format("{:.1f}", each.flops / each.seconds / 1e9)
                                 : "-";
    fmt::print("{:9.3f} {:5.1f}% {:>8}  kernel_{:<4} {}\n", each.seconds * 1e3,
               each.seconds / result.seconds * 100, rate, each.call.kernel,
               join(each.call.origins));
  }
}

}  // namespace

void run(const CommandLine& args) {
  const Invocation job = load(args, read_inputs(args));
  const std::vector<NamedTensor> outputs = concat(job.model->run(job.inputs.arrays), job.written);
  if (!args.output.empty()) write_arrays(args.output, outputs);
  for (const NamedTensor& output : outputs) fmt::print("{}\n", summary(output));
}

void bench(const CommandLine& args) {
  const GivenArguments given = read_inputs(args);
  const auto start = std::chrono::steady_clock::now();
  const auto [model, inputs, written] = load(args, given);
  const std::chrono::duration<double> compiling = std::chrono::steady_clock::now() - start;
  const Benchmark result = benchmark(*model, complete_inputs(*model, inputs.arrays, inputs.sizes),
                                     args.seconds, args.profile || !args.trace.empty());
  if (!args.trace.empty()) write_file(args.trace, to_trace(result));
  if (args.profile) print_profile(result);
  fmt::print(
      "compiled in {:.2f} s; median {:.3f} ms and fastest {:.3f} ms of {} runs with --threads {}\n",
      compiling.count(), result.seconds * 1e3, result.fastest_seconds * 1e3, result.runs,
      make_target(options_of(args)).threads);
}

void check(const CommandLine& args) {
  const CompileOptions options = options_of(args);
  const onnx::Report report =
      onnx::check_model(onnx::read_model(args.model), options.shapes, options.ops);
  fmt::print("{}", to_text(report));
  std::fflush(stdout);
  if (!report.blockers.empty()) fail("'{}' cannot be compiled", args.model);
}

void show(const CommandLine& args) {
  const auto make_text = [&] {
    const ProgressWatcher watcher;
    const Recipe recipe = recipe_of(args);
    return tw::show(graph_of(recipe, args.target), make_target(recipe.options), args.stage);
  };
  fmt::print("{}", make_text());
}

void export_model(const CommandLine& args) {
  const ProgressWatcher watcher;
  write_export(recipe_of(args), args.output, {args.targets, args.name});
}

}  // namespace tw::cli
