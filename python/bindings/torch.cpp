// What python/tilewright/_torch needs. Nothing here knows PyTorch: its tensors come as addresses.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "arrays.h"
#include "bindings.h"
#include "interruptible.h"
#include "sources.h"

namespace tw::python {
namespace {

SourceAndOptions open_fx(std::string text, nb::handle constants, std::string name,
                         const Options& options) {
  fx::FxProgram program{std::move(text)};
  each_entry(constants, "constants", [&](std::string_view own, nb::handle array) {
    program.constants[std::string(own)] =
        BorrowedArray::to_read(array, "constant", own).view().copy();
  });
  return {std::make_shared<FxSource>(std::move(program), std::move(name)), options};
}

/// A model, ready for a caller who vouches for its arrays. Reading a few hundred by DLPack would
/// take longer than a small network does.
class CallByAddress {
 public:
  /// `orders` has each output's axes as they lie in memory, outermost first.
  CallByAddress(const CompiledModel& compiled, std::vector<std::vector<size_t>> orders)
      : model_(compiled.model), orders_(std::move(orders)) {
    for (const Buffer& input : model_->inputs())
      declared_.push_back(
          map(input->shape, [](const Expr& extent) { return extent.as_int().value_or(0); }));
  }

  /// `shapes` has those that are open, by position. Gives a capsule of DLPack for each output.
  nb::list operator()(const std::vector<std::uintptr_t>& addresses,
                      const std::map<size_t, Dims>& shapes, const TwTeam* team) const {
    std::vector<TensorView> inputs;
    for (size_t at = 0; at < declared_.size(); ++at) {
      const auto given = shapes.find(at);
      const Dims& dims = given != shapes.end() ? given->second : declared_[at];
      // An empty array has no address, which would look like no array.
      static std::byte nowhere;
      inputs.push_back({model_->inputs()[at]->type, dims,
                        contains(dims, 0) ? &nowhere : std::bit_cast<void*>(addresses.at(at))});
    }
    std::vector<Tensor> outputs(orders_.size());
    interruptibly([&] {
      const BorrowedTeam threads(team);
      model_->run(inputs, outputs);
    });
    nb::list capsules;
    for (size_t at = 0; at < outputs.size(); ++at)
      capsules.append(to_capsule(std::move(outputs[at]), orders_[at]));
    return capsules;
  }

 private:
  std::shared_ptr<const Model> model_;
  std::vector<std::vector<size_t>> orders_;
  std::vector<Dims> declared_;
};

nb::object describe_size(const Expr& size) {
  if (size.as_int()) return nb::cast(*size.as_int());
  if (size.op() == Op::Var) return nb::cast(size->name);
  if (size.op() == Op::Cast) return describe_size(size.arg(0));
  nb::list formula;
  formula.append(std::string(info(size.op()).name));
  for (const Expr& operand : size->args) formula.append(describe_size(operand));
  return formula;
}

/// For each parameter: its name, its type, its extents or None for a scalar, and whether it is
/// written.
nb::list describe_parameters(const CompiledKernel& kernel) {
  const Prototype& prototype = *kernel.source->prototype();
  nb::list described;
  for (size_t at = 0; at < prototype.signature.size(); ++at) {
    const Parameter& param = prototype.signature[at];
    const auto* array = std::get_if<Buffer>(&prototype.header.params[at]);
    described.append(nb::make_tuple(
        param.name, param.type.name(),
        array != nullptr ? nb::cast(map((*array)->shape, describe_size)) : nb::none(),
        param.is_output));
  }
  return described;
}

}  // namespace

void bind_torch(nb::module_& module) {
  using namespace nb::literals;
  module.def("open_fx", open_fx);
  module.def("require_cpu_target", [](const Options& options) {
    const Target target = make_target(options);
    if (target.gpu != nullptr)
      fail("torch.compile runs on the CPU. For '{}', give tw.compile a program of torch.export",
           target.name);
    target.require_runnable();
  });
  module.def("aten_operator_names", fx::aten_operator_names);
  module.def("find_refusals", [](const std::string& text) {
    return interruptibly([&] { return fx::find_refusals({text}); });
  });
  nb::class_<TwTeam>(module, "Team")
      .def("__init__", [](TwTeam* self, std::uintptr_t run, std::uintptr_t own_number) {
        new (self) TwTeam{std::bit_cast<decltype(TwTeam::run)>(run),
                          std::bit_cast<decltype(TwTeam::own_number)>(own_number)};
      });
  module.def(
      "run_on_team",
      [](const TwTeam* team, const nb::callable& work) {
        const BorrowedTeam threads(team);
        work();
      },
      "team"_a.none(), "work"_a);
  nb::class_<CallByAddress>(module, "CallByAddress")
      .def(nb::init<const CompiledModel&, std::vector<std::vector<size_t>>>())
      .def("__call__", &CallByAddress::operator(), "addresses"_a, "shapes"_a, "team"_a.none());
  module.def("describe_parameters", describe_parameters);
}

}  // namespace tw::python
