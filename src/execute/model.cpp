#include "execute/model.h"

#include <numeric>

#include "ir/printer.h"
#include "runtime/float_mode.h"
#include "support/error.h"

namespace tw {
namespace {

size_t position_of(std::string_view name, const std::vector<Buffer>& values,
                   std::string_view kind) {
  const auto found =
      std::ranges::find_if(values, [&](const Buffer& value) { return value->name == name; });
  if (found == values.end()) {
    fail("the model has no {0} named '{1}'. Its {0}s are: {2}", kind, name,
         join(map(values, [](const Buffer& value) { return "'" + value->name + "'"; })));
  }
  return static_cast<size_t>(found - values.begin());
}

}  // namespace

Tensor TensorView::copy() const {
  Tensor tensor = Tensor::uninitialized(type, {dims.begin(), dims.end()});
  std::copy_n(static_cast<const std::byte*>(data), tensor.byte_size(), tensor.data());
  return tensor;
}

void check_input(const Buffer& declared, const TensorView& given) {
  if (given.data == nullptr) {
    fail("input '{}' is missing. It is {} of shape {}", declared->name, declared->type.name(),
         format_shape(declared->shape));
  }
  if (given.type != declared->type) {
    fail("input '{0}' must be {1}, but is {2}. In NumPy, convert it with .astype(\"{1}\")",
         declared->name, declared->type.name(), given.type.name());
  }
  if (given.dims.size() != declared.rank()) {
    fail("input '{}' must have shape {}, but has shape {}", declared->name,
         format_shape(declared->shape), format_dims(given.dims));
  }
}

std::string extent_name(const Expr& extent) {
  return extent.op() == Op::Var ? extent->name : to_script(extent);
}

bool are_outputs_on_device(std::span<const TensorView> inputs) {
  return std::ranges::any_of(
      inputs, [](const TensorView& input) { return input.is_on_device && !input.is_state; });
}

bool overlaps(const TensorView& a, const TensorView& b) {
  const auto start = [](const TensorView& view) {
    return reinterpret_cast<std::intptr_t>(view.data);
  };
  const auto end = [&](const TensorView& view) {
    return start(view) + std::accumulate(view.dims.begin(), view.dims.end(),
                                         int64_t{view.type.bytes()}, std::multiplies<>());
  };
  return a.is_on_device == b.is_on_device &&
         std::max(start(a), start(b)) < std::min(end(a), end(b));
}

std::shared_ptr<const Model> Model::variant_for(std::span<const TensorView> /*inputs*/) const {
  return nullptr;
}

size_t Model::input_position(std::string_view name) const {
  const std::vector<std::string>& optional = interface_.optional_inputs;
  const auto found = std::ranges::find(optional, name);
  if (found != optional.end())
    return inputs().size() + static_cast<size_t>(found - optional.begin());
  return position_of(name, inputs(), "input");
}
size_t Model::output_position(std::string_view name) const {
  return position_of(name, outputs(), "output");
}

std::vector<TensorView> Model::arrange(const std::vector<NamedTensor>& named) const {
  std::vector<TensorView> views(input_count());
  for (const auto& [name, tensor] : named) {
    TensorView& view = views[input_position(name)];
    if (view.data != nullptr) fail("input '{}' is given twice", name);
    view = TensorView::of(tensor);
  }
  return views;
}

void Model::check_inputs(std::span<const TensorView> inputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) check_input(interface_.inputs[i], inputs[i]);
}

bool Model::may_write(size_t output, std::span<const TensorView> inputs,
                      std::span<const Tensor> outputs) const {
  const bool is_on_device = are_outputs_on_device(inputs);
  const auto view_of = [&](const Tensor& tensor) {
    return TensorView{tensor.type(), tensor.dims(), tensor.data(), is_on_device};
  };
  const TensorView own = view_of(outputs[output]);
  const auto clashes = [&](const TensorView& other) {
    return own.data != nullptr && other.data != nullptr && overlaps(own, other);
  };
  const auto partner = interface_.in_place.find(output);
  for (size_t input = 0; input < inputs.size(); ++input) {
    const bool is_in_place = partner != interface_.in_place.end() && partner->second == input &&
                             inputs[input].data == own.data &&
                             std::ranges::equal(inputs[input].dims, own.dims);
    if (!is_in_place && clashes(inputs[input])) return false;
  }
  return std::ranges::none_of(outputs.first(output), clashes, view_of);
}

void Model::check_overlaps(std::span<const TensorView> inputs,
                           std::span<const Tensor> outputs) const {
  ensure(outputs.size() == interface_.outputs.size(), "wrong number of outputs");
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].data() != nullptr && !may_write(i, inputs, outputs)) {
      fail("the array given for output '{}' overlaps an input or another output",
           interface_.outputs[i]->name);
    }
  }
}

void Model::run(std::span<const TensorView> inputs, std::span<Tensor> outputs, Trace* trace) const {
  ensure(inputs.size() == input_count(), "wrong number of inputs");
  const DefaultFloatMode mode;
  check_inputs(inputs);
  check_overlaps(inputs, outputs);
  execute(inputs, outputs, trace);
}

std::vector<NamedTensor> Model::run(const std::vector<NamedTensor>& inputs) const {
  std::vector<Tensor> tensors(outputs().size());
  run(arrange(inputs), tensors);
  size_t position = 0;
  return map(tensors, [&](const Tensor& tensor) {
    return NamedTensor{outputs()[position++]->name, tensor};
  });
}

}  // namespace tw
