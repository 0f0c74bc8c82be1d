// Exports and pickles: the ways in which a compiled thing leaves its process.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "export/export.h"
#include "export/load.h"
#include "interruptible.h"
#include "ir/printer.h"
#include "values.h"

namespace tw::python {
namespace {

const Recipe& recipe_of(nb::handle compiled) {
  if (nb::isinstance<Model>(compiled)) return *nb::cast<const Model&>(compiled).recipe;
  return *expect<const CompiledFunction*>(compiled, "a Model or a Kernel")->model()->recipe;
}

void export_to(nb::handle compiled, nb::handle folder, nb::handle target, nb::handle name) {
  const auto path = expect<std::filesystem::path>(folder, "the path of a folder");
  ExportOptions options;
  if (!name.is_none()) options.name = expect<std::string>(name, "a string as the name");
  if (nb::isinstance<nb::str>(target)) {
    options.targets = {expect<std::string>(target, "a target")};
  } else if (!target.is_none()) {
    options.targets = expect<std::vector<std::string>>(target, "a target or a list of targets");
  }
  const Recipe& recipe = recipe_of(compiled);
  const Interruptible unlocked;
  write_export(recipe, path, options);
}

nb::object load(nb::handle folder, nb::handle threads) {
  const LoadedExport loaded = load_export(
      expect<std::filesystem::path>(folder, "the path of a folder"),
      threads.is_none() ? std::nullopt
                        : std::optional(expect<int64_t>(threads, "a whole number of threads")));
  if (!loaded.prototype) return nb::cast(loaded.model);
  return nb::cast(std::make_shared<CompiledFunction>(loaded.model, loaded.signature));
}

nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

/// A call of a function in tilewright._pickles, as `__reduce__` returns it.
template <class... Args>
nb::tuple restored_by(const char* function, const Args&... arguments) {
  return nb::make_tuple(nb::module_::import_("tilewright._pickles").attr(function),
                        nb::make_tuple(arguments...));
}

nb::tuple reduce(nb::handle compiled) {
  const Recipe& recipe = recipe_of(compiled);
  const CompileOptions& options = recipe.options;
  const auto model = [&](const OnnxSource& source) {
    const onnx::Files& files = source.files();
    nb::dict external;
    for (const auto& [location, bytes] : files.external)
      external[to_bytes(location)] = to_bytes(bytes.view);
    nb::tuple call =
        restored_by("model_1", to_bytes(files.model.view), external, to_bytes(files.name),
                    options.target, options.threads, options.shapes, options.winograd, options.ops);
    source.release_pages();
    return call;
  };
  const auto kernel = [&](const KernelSource& source) {
    nb::dict constants;
    for (const auto& [name, tensor] : source.options.constants)
      constants[name.c_str()] = to_numpy(tensor).attr("copy")();
    return restored_by("kernel_1", source.func, source.options.is_scheduled, constants,
                       options.target, options.threads);
  };
  const auto exported = [&](const ExportSource& source) {
    return restored_by("export_1", to_bytes(source.folder), options.threads);
  };
  return std::visit(Cases{model, kernel, exported}, recipe.source);
}

}  // namespace

void bind_shipping(nb::module_& module) {
  using namespace nb::literals;
  for (const char* name : {"Model", "Kernel"}) {
    const nb::object type = module.attr(name);
    nb::cpp_function_def(reduce, nb::scope(type), nb::name("__reduce__"), nb::is_method());
    nb::cpp_function_def(
        export_to, nb::scope(type), nb::name("export"), nb::is_method(), "folder"_a.none(),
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
