// Opening sources, and the engine's verbs. python/tilewright gives them keywords and documentation.

#include "sources.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "llm/checkpoint_source.h"
#include "values.h"

namespace tw::python {
namespace {

SourceAndOptions open_path(nb::handle path, const Options& options) {
  const std::string name = to_path(path);
  return {interruptibly([&] { return open(name, llm::open_checkpoint); }), options};
}

SourceAndOptions open_onnx(const nb::bytes& model, const nb::dict& external, const nb::bytes& name,
                           const Options& options, nb::handle folder) {
  onnx::Files files{Bytes::copy_of(view_of(model)), {}, std::string(view_of(name))};
  for (const auto [location, data] : external) {
    files.external.emplace(view_of(nb::cast<nb::bytes>(location)),
                           Bytes::copy_of(view_of(nb::cast<nb::bytes>(data))));
  }
  const std::string path = to_path(folder);
  return {interruptibly([&] { return std::make_shared<OnnxSource>(std::move(files), path); }),
          options};
}

SourceAndOptions with_initializers(const SourceAndOptions& opened, nb::handle arrays) {
  onnx::Files files = dynamic_cast<const OnnxSource&>(*opened.source).files();
  each_entry(arrays, "initializers", [&](std::string_view name, nb::handle array) {
    files.initializers[std::string(name)] =
        BorrowedArray::to_read(array, "initializer", name).view().copy();
  });
  return {interruptibly([&] { return std::make_shared<OnnxSource>(std::move(files)); }),
          opened.options};
}

nb::tuple check_source(const SourceAndOptions& opened) {
  const Report report = interruptibly([&] { return check(*opened.source, opened.options); });
  nb::list blockers;
  for (const std::string& blocker : report.blockers) blockers.append(to_str(blocker));
  return nb::make_tuple(describe_values(report.inputs), describe_values(report.outputs), blockers,
                        to_str(to_text(report)));
}

nb::str show_source(const SourceAndOptions& opened, nb::handle stage) {
  const auto name = expect<std::string>(stage, "the name of a stage");
  return to_str(interruptibly([&] { return show(*opened.source, opened.options, name); }));
}

nb::list describe_kernels(const std::vector<KernelTime>& kernels) {
  nb::list rows;
  for (const KernelTime& each : kernels) {
    nb::list nodes;
    for (const std::string& origin : each.call.origins) nodes.append(to_str(origin));
    nb::list stages;
    for (const auto& [name, seconds] : each.stages)
      stages.append(nb::make_tuple(to_str(name), seconds));
    rows.append(
        nb::make_tuple(kernel_symbol(each.call.kernel), nodes, each.seconds, each.flops, stages));
  }
  return rows;
}

using Numbers = std::map<std::string, std::string>;

GivenArguments to_arguments(nb::handle arrays, Numbers numbers) {
  GivenArguments given{.numbers = std::move(numbers)};
  each_entry(arrays, "inputs", [&](std::string_view name, nb::handle array) {
    given.arrays.push_back(
        {std::string(name), BorrowedArray::to_read(array, "input", name).view().copy()});
  });
  return given;
}

void tune_source(SourceAndOptions& opened, nb::handle seconds, nb::handle arrays, Numbers numbers) {
  const GivenArguments given = to_arguments(arrays, std::move(numbers));
  const auto budget = expect<double>(seconds, "tune as a number of seconds");
  opened.options.tuned =
      interruptibly([&] { return tune(*opened.source, opened.options, given, budget); }).tuned;
}

nb::list bench_compiled(const Compiled& compiled, nb::handle arrays, Numbers numbers,
                        nb::handle shapes, nb::handle seconds, bool profile, nb::handle trace) {
  GivenArguments given = to_arguments(arrays, std::move(numbers));
  given.shapes = expect<std::map<std::string, Dims>>(
      shapes, "shapes as a dict from input names to tuples of whole numbers");
  const BenchOptions options{expect<double>(seconds, "a number of seconds"), profile};
  const std::string trace_file = to_path(trace);
  nb::list results;
  for (const Benchmark& result :
       interruptibly([&] { return bench(compiled, given, options, trace_file); })) {
    results.append(nb::make_tuple(result.workload, result.tokens, result.runs, result.seconds,
                                  result.fastest_seconds, describe_kernels(result.kernels)));
  }
  return results;
}

}  // namespace

nb::object compile_to_python(const SourceAndOptions& opened) {
  const Compiled compiled = interruptibly([&] { return compile(opened.source, opened.options); });
  for (const std::string& warning : compiled.model->interface().warnings)
    nb::module_::import_("tilewright._warnings").attr("warn_of_cliff")(to_str(warning));
  if (opened.source->kind() == SourceKind::LanguageModel) return nb::cast(compiled);
  if (opened.source->prototype() != nullptr) return nb::cast(CompiledKernel{compiled});
  return nb::cast(CompiledModel{compiled});
}

nb::list describe_values(const std::vector<Buffer>& values) {
  nb::list list;
  for (const Buffer& value : values) {
    nb::list shape;
    for (const Expr& extent : value->shape)
      shape.append(extent.as_int() ? nb::cast(*extent.as_int()) : nb::cast(extent_name(extent)));
    list.append(nb::make_tuple(value->name, value->type.name(), shape));
  }
  return list;
}

void bind_sources(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Options>(module, "Options")
      .def(
          "__init__",
          [](Options* self, std::string target, std::optional<int64_t> threads,
             std::map<std::string, Dims> shapes, bool winograd, std::map<std::string, Function> ops,
             std::optional<int64_t> context) {
            new (self) Options{std::move(target), threads,        std::move(shapes),
                               winograd,          std::move(ops), context};
          },
          "target"_a, "threads"_a.none(), "shapes"_a, "winograd"_a, "ops"_a,
          "context"_a = nb::none());

  nb::enum_<SourceKind>(module, "SourceKind")
      .value("MODEL", SourceKind::Model)
      .value("KERNEL", SourceKind::Kernel)
      .value("LANGUAGE_MODEL", SourceKind::LanguageModel)
      .value("EXPORT", SourceKind::Export);
  module.def("kind_of", [](nb::handle path) { return kind_of(to_path(path)); });

  nb::class_<SourceAndOptions>(module, "Source")
      .def("check", check_source)
      .def("show", show_source, "stage"_a.none())
      .def("tune", tune_source)
      .def("with_initializers", with_initializers)
      .def("compile", compile_to_python);
  module.def("open_path", open_path);
  module.def("open_onnx", open_onnx, "model"_a, "external"_a, "name"_a, "options"_a,
             "folder"_a = "");
  module.def("external_files",
             [](nb::handle path) { return OnnxSource::external_files(to_path(path)); });
  module.def("operator_names", OnnxSource::operator_names);

  nb::class_<Compiled>(module, "Compiled")
      .def(
          "explain",
          [](const Compiled& compiled) {
            return to_str(
                interruptibly([&] { return show(*compiled.source, compiled.options, "why"); }));
          },
          "What the rules chose and refused for each kernel, as text.");
  module.def("source_of", [](const Compiled& compiled) {
    return SourceAndOptions{compiled.source, compiled.options};
  });
  module.def("bench", bench_compiled, "compiled"_a, "arrays"_a, "numbers"_a, "shapes"_a.none(),
             "seconds"_a.none(), "profile"_a, "trace"_a);
}

}  // namespace tw::python
