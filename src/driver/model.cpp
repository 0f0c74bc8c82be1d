#include "driver/model.h"

#include <numeric>

#include "driver/machine_code.h"
#include "ir/printer.h"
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

LoadedCode load(const Module& module) {
  module.target.require_runnable();
  return LoadedCode(generate_code(module, CodeForm::Object));
}

}  // namespace

bool overlaps(const TensorView& a, const TensorView& b) {
  const auto start = [](const TensorView& view) {
    return reinterpret_cast<std::intptr_t>(view.data);
  };
  const auto end = [&](const TensorView& view) {
    return start(view) + std::accumulate(view.dims.begin(), view.dims.end(),
                                         int64_t{view.type.bytes()}, std::multiplies<>());
  };
  return std::max(start(a), start(b)) < std::min(end(a), end(b));
}

Model::Model(const Module& module)
    : inputs_(module.inputs),
      outputs_(module.outputs),
      calls_(module.calls),
      threads_(module.target.threads),
      pool_(shared_pool(threads_)),
      code_(load(module)),
      entry_(code_->entry(kRunSymbol)) {
  prepare(module);
}

Model::Model(const Graph& signature, Specializer specializer)
    : inputs_(signature.inputs),
      outputs_(signature.outputs),
      specializer_(std::move(specializer)) {}

std::shared_ptr<const Model> Model::variant_for(std::span<const TensorView> inputs) const {
  if (!specializer_) return nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs_.at(i), inputs[i]);
  return specializer_(inputs);
}

void Model::prepare(const Module& module) {
  auto* weights = static_cast<std::byte*>(tw_pages_reserve(&weights_, module.weight_bytes));
  if (weights == nullptr) fail("out of memory for {} bytes of weights", module.weight_bytes);
  for (const auto& [offset, tensor] : module.copied_weights)
    std::copy_n(tensor.data(), tensor.byte_size(), weights + offset);
  CallContext context(pool_, threads_);
  context.inputs = map(module.prepare_inputs, [](const Tensor& tensor) {
    return TwTensor{tensor.data(), tensor.dims().data()};
  });
  context.call(code_->entry(kPrepareSymbol), weights);
}

size_t Model::input_position(std::string_view name) const {
  return position_of(name, inputs_, "input");
}
size_t Model::output_position(std::string_view name) const {
  return position_of(name, outputs_, "output");
}

std::vector<TensorView> Model::arrange(const std::vector<NamedTensor>& named) const {
  std::vector<TensorView> views(inputs_.size());
  for (const auto& [name, tensor] : named) {
    TensorView& view = views[input_position(name)];
    if (view.data != nullptr) fail("input '{}' is given twice", name);
    view = TensorView::of(tensor);
  }
  return views;
}

void Model::check_arguments(std::span<const TensorView> inputs,
                            std::span<const Tensor> outputs) const {
  ensure(inputs.size() == inputs_.size() && outputs.size() == outputs_.size(),
         "wrong number of arguments");
  for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs_[i], inputs[i]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].data() == nullptr) continue;
    const auto clashes = [&](const TensorView& other) {
      return other.data != nullptr && overlaps(TensorView::of(outputs[i]), other);
    };
    if (std::ranges::any_of(inputs, clashes) ||
        std::ranges::any_of(outputs.first(i), clashes, TensorView::of)) {
      fail("the array given for output '{}' overlaps an input or another output",
           outputs_[i]->name);
    }
  }
}

void Model::run(std::span<const TensorView> inputs, std::span<Tensor> outputs,
                std::vector<TracePoint>* points) const {
  if (const std::shared_ptr<const Model> variant = variant_for(inputs)) {
    variant->run(inputs, outputs, points);
    return;
  }
  check_arguments(inputs, outputs);
  const auto give_back = [&](CallContext* used) {
    const std::scoped_lock lock(mutex_);
    idle_contexts_.emplace_back(used);
  };
  std::unique_ptr<CallContext, decltype(give_back)> context(nullptr, give_back);
  if (const std::scoped_lock lock(mutex_); !idle_contexts_.empty()) {
    context.reset(idle_contexts_.back().release());
    idle_contexts_.pop_back();
  }
  if (!context) context.reset(new CallContext(pool_, threads_));
  context->inputs.clear();
  for (const TensorView& input : inputs) context->inputs.push_back({input.data, input.dims.data()});
  context->call(entry_, weights_.start, outputs_, outputs, points);
}

std::vector<NamedTensor> Model::run(const std::vector<NamedTensor>& inputs) const {
  std::vector<Tensor> tensors(outputs_.size());
  run(arrange(inputs), tensors);
  size_t position = 0;
  return map(tensors,
             [&](const Tensor& tensor) { return NamedTensor{outputs_[position++]->name, tensor}; });
}

}  // namespace tw
