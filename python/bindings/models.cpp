#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "sources.h"

namespace tw::python {
namespace {

nb::dict run_model(const CompiledModel& compiled, nb::handle inputs, nb::handle out) {
  const Model& model = *compiled.model;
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

}  // namespace

void bind_models(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<CompiledModel, Compiled>(module, "Model",
                                      "A compiled model. Several threads may run it at once.")
      .def_prop_ro(
          "inputs", [](const CompiledModel& self) { return describe_values(self.model->inputs()); },
          "The name, type and shape of each input. An open size is a string.")
      .def_prop_ro(
          "outputs",
          [](const CompiledModel& self) { return describe_values(self.model->outputs()); },
          "The same for each output.")
      .def("run", run_model, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
           "Run on a dict of arrays by input name, and return the outputs by name, in the model's "
           "order.\n\n"
           "`out` gives arrays to write outputs into, in place of new ones.")
      .attr("__module__") = "tilewright";
}

}  // namespace tw::python
