// Exports and pickles: the ways in which a compiled thing leaves its process.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "llm/checkpoint_source.h"
#include "sources.h"
#include "values.h"

namespace tw::python {
namespace {

void export_compiled(const Compiled& compiled, nb::handle folder, nb::handle target,
                     nb::handle name) {
  const std::string path = to_path(folder);
  ExportOptions options;
  if (!name.is_none()) options.name = expect<std::string>(name, "a string as the name");
  if (nb::isinstance<nb::str>(target)) {
    options.targets = {expect<std::string>(target, "a target")};
  } else if (!target.is_none()) {
    options.targets = expect<std::vector<std::string>>(target, "a target or a list of targets");
  }
  const Interruptible unlocked;
  export_to(*compiled.source, compiled.options, path, options);
}

nb::object load(nb::handle folder, nb::handle threads) {
  Options options;
  if (!threads.is_none()) options.threads = expect<int64_t>(threads, "a whole number of threads");
  const std::string path = to_path(folder);
  return compile_to_python({std::make_shared<ExportSource>(path), options});
}

nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

/// A call of a function in tilewright._pickles, as `__reduce__` returns it.
template <class... Args>
nb::tuple restored_by(const char* function, const Args&... arguments) {
  return nb::make_tuple(nb::module_::import_("tilewright._pickles").attr(function),
                        nb::make_tuple(arguments...));
}

nb::tuple reduce_model(const OnnxSource& source, const Options& options) {
  const onnx::Files& files = source.files();
  nb::dict external;
  for (const auto& [location, bytes] : files.external)
    external[to_bytes(location)] = to_bytes(bytes.view);
  nb::dict initializers;
  for (const auto& [name, tensor] : files.initializers)
    initializers[name.c_str()] = to_numpy(tensor).attr("copy")();
  nb::tuple call = restored_by("model_2", to_bytes(files.model.view), external,
                               to_bytes(files.name), options.target, options.threads,
                               options.shapes, options.winograd, options.ops, initializers);
  source.release_pages();
  return call;
}

nb::tuple reduce_graph(const FxSource& source, const Options& options) {
  nb::dict constants;
  for (const auto& [name, tensor] : source.program().constants)
    constants[name.c_str()] = to_numpy(tensor).attr("copy")();
  return restored_by("graph_1", source.program().text, constants, source.name(), options.target,
                     options.threads, options.shapes, options.winograd);
}

nb::tuple reduce_kernel(const KernelSource& source, const Options& options) {
  nb::dict constants;
  for (const auto& [name, tensor] : source.function_options().constants)
    constants[name.c_str()] = to_numpy(tensor).attr("copy")();
  return restored_by("kernel_1", source.func(), source.function_options().is_scheduled, constants,
                     options.target, options.threads);
}

nb::tuple reduce(const Compiled& compiled) {
  const auto& [source, options, model] = compiled;
  if (const auto* graph = dynamic_cast<const FxSource*>(source.get()))
    return reduce_graph(*graph, options);
  switch (source->kind()) {
    case SourceKind::Model: return reduce_model(dynamic_cast<const OnnxSource&>(*source), options);
    case SourceKind::Kernel:
      return reduce_kernel(dynamic_cast<const KernelSource&>(*source), options);
    case SourceKind::Export:
      return restored_by("export_1", to_bytes(dynamic_cast<const ExportSource&>(*source).folder()),
                         options.threads);
    default:
      return restored_by(
          "language_model_1",
          to_bytes(dynamic_cast<const llm::CheckpointSource&>(*source).absolute_path()),
          options.target, options.threads, options.context);
  }
}

}  // namespace

void bind_shipping(nb::module_& module) {
  using namespace nb::literals;
  nb::cpp_function_def(reduce, nb::scope(module.attr("Compiled")), nb::name("__reduce__"),
                       nb::is_method());
  for (const char* name : {"Compiled", "Model", "Kernel"}) {
    const nb::object type = module.attr(name);
    nb::cpp_function_def(
        export_compiled, nb::scope(type), nb::name("export"), nb::is_method(), "folder"_a.none(),
        nb::kw_only(), "target"_a = nb::none(), "name"_a = nb::none(),
        "Write a folder with a C library that needs no Tilewright, its header and its weights.\n\n"
        "`target` defaults to the one compiled for. With a list, the library picks when it loads. "
        "Its files and functions are called after `name`.");
  }
  nb::cpp_function_def(
      [](const Function& func) { return restored_by("function_1", to_script(func)); },
      nb::scope(module.attr("PrimFunc")), nb::name("__reduce__"), nb::is_method(), InDefaultMode());
  module.def("load", load, "folder"_a.none(), nb::kw_only(), "threads"_a = nb::none(),
             "The Model or Kernel in an exported folder. This runs the folder's code.");
}

}  // namespace tw::python
