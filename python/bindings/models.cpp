#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"
#include "engine/compile.h"
#include "import/onnx/operator_names.h"
#include "interruptible.h"
#include "support/error.h"

namespace tw::python {
namespace {

/// Calls `f` with each name and array of a mapping.
template <class F>
void each_entry(nb::handle mapping, std::string_view what, const F& f) {
  if (!nb::isinstance<nb::dict>(mapping) && !nb::hasattr(mapping, "keys")) {
    fail("the {} must be a dict from names to arrays, not {}", what,
         nb::type_name(mapping.type()).c_str());
  }
  for (const auto [key, value] :
       nb::isinstance<nb::dict>(mapping)
           ? nb::borrow<nb::dict>(mapping)
           : nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping))) {
    std::string_view name;
    if (!nb::try_cast(key, name))
      fail("the names of the {} must be strings, not {}", what, nb::type_name(key.type()).c_str());
    f(name, value);
  }
}

nb::dict run(const Model& model, nb::handle inputs, nb::handle out) {
  std::vector<BorrowedArray> borrowed;
  borrowed.reserve(model.input_count() + model.outputs().size());
  std::vector<TensorView> views(model.input_count());
  each_entry(inputs, "inputs", [&](std::string_view name, nb::handle array) {
    const size_t position = model.input_position(name);
    views[position] = borrowed.emplace_back(BorrowedArray::to_read(array, "input", name)).view();
  });
  std::vector<Tensor> outputs(model.outputs().size());
  std::vector<nb::object> results(outputs.size());
  if (!out.is_none()) {
    each_entry(out, "outputs", [&](std::string_view name, nb::handle array) {
      const size_t position = model.output_position(name);
      outputs[position] =
          borrowed.emplace_back(BorrowedArray::to_write(array, "output", name)).tensor();
      results[position] = nb::borrow(array);
    });
  }
  {
    const Interruptible unlocked;
    model.run(views, outputs);
  }
  nb::dict named;
  for (size_t i = 0; i < outputs.size(); ++i) {
    named[model.outputs()[i]->name.c_str()] =
        results[i].is_valid() ? results[i] : to_numpy(std::move(outputs[i]));
  }
  return named;
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::shared_ptr<Model> compile_onnx_file(const nb::bytes& path, const CompileOptions& options) {
  const std::string name(view_of(path));
  const Interruptible unlocked;
  return compile(onnx::read_model(name), options);
}

std::shared_ptr<Model> compile_onnx_bytes(const nb::bytes& model, const nb::dict& external,
                                          const nb::bytes& name, const CompileOptions& options) {
  onnx::Files files{Bytes::copy_of(view_of(model)), {}, std::string(view_of(name))};
  for (const auto [location, data] : external) {
    files.external.emplace(view_of(nb::cast<nb::bytes>(location)),
                           Bytes::copy_of(view_of(nb::cast<nb::bytes>(data))));
  }
  const Interruptible unlocked;
  return compile(onnx::parse_model(std::move(files)), options);
}

/// For each value, its name, its type, and its extents as numbers or as formulas.
nb::list describe(const std::vector<Buffer>& values) {
  nb::list list;
  for (const Buffer& value : values) {
    nb::list shape;
    for (const Expr& extent : value->shape)
      shape.append(extent.as_int() ? nb::cast(*extent.as_int()) : nb::cast(extent_name(extent)));
    list.append(nb::make_tuple(value->name, value->type.name(), shape));
  }
  return list;
}

}  // namespace

void bind_models(nb::module_& module) {
  using namespace nb::literals;
  module.def("operator_names", onnx::operator_names);

  nb::class_<CompileOptions>(module, "Options")
      .def(
          "__init__",
          [](CompileOptions* self, std::string target, std::optional<int64_t> threads,
             onnx::PinnedShapes shapes, bool winograd, onnx::CustomOperators ops) {
            new (self) CompileOptions{std::move(target), threads, std::move(shapes), winograd,
                                      std::move(ops)};
          },
          "target"_a, "threads"_a.none(), "shapes"_a, "winograd"_a, "ops"_a);

  nb::class_<Model>(module, "Model", "A compiled model. Several threads may run it at once.")
      .def_prop_ro(
          "inputs", [](const Model& model) { return describe(model.inputs()); },
          "The name, type and shape of each input. An open size is a string.")
      .def_prop_ro(
          "outputs", [](const Model& model) { return describe(model.outputs()); },
          "The same for each output.")
      .def("run", run, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "Run on a dict of arrays by input name, and return the outputs by name, in the model's "
           "order.\n\n"
           "`out` gives arrays to write outputs into, in place of new ones.")
      .attr("__module__") = "tilewright";

  module.def("compile_onnx_file", compile_onnx_file, "path"_a, "options"_a);
  module.def("compile_onnx_bytes", compile_onnx_bytes, "model"_a, "external"_a, "name"_a,
             "options"_a);
}

}  // namespace tw::python
