#include "driver/function.h"

#include "graph/builder.h"
#include "ir/printer.h"
#include "ir/usage.h"
#include "ir/verifier.h"

namespace tw {
namespace {

void check_constant(const Buffer& param, const Tensor& tensor, const Node& node) {
  if (contains(node.outputs, param))
    fail("'{}' is written, so it cannot be a constant", param->name);
  if (tensor.type() != param->type || static_dims(param->shape) != tensor.dims()) {
    fail("the constant '{}' must be {} of the fixed shape {}, but is {} of shape {}", param->name,
         param->type.name(), format_shape(param->shape), tensor.type().name(),
         format_dims(tensor.dims()));
  }
}

Tensor to_tensor(const Argument& argument) {
  if (const auto* tensor = std::get_if<Tensor>(&argument)) return *tensor;
  const auto& scalar = std::get<Scalar>(argument);
  Tensor tensor = Tensor::uninitialized(scalar.type, {});
  scalar.write(tensor.data());
  return tensor;
}

}  // namespace

Graph graph_of(const Function& func, const FunctionOptions& options) {
  verify(func);
  Graph graph;
  Node& node = graph.nodes.emplace_back(Node::make({func.name}, func.body));
  node.is_scheduled = options.is_scheduled;
  std::vector<Var> known;
  for (const Param& param : func.params) {
    if (const auto* var = std::get_if<Var>(&param)) {
      graph.scalars[*var] = graph.inputs.emplace_back((*var)->name, var->type(), Exprs());
      known.push_back(*var);
    } else if (const auto& buffer = std::get<Buffer>(param);
               options.constants.contains(buffer->name)) {
      check_constant(buffer, graph.constants[buffer] = options.constants.at(buffer->name), node);
    } else {
      graph.inputs.push_back(buffer);
      for (const Expr& extent : buffer->shape) known = concat(known, vars_in(extent));
    }
  }
  for (const auto& entry : options.constants) {
    const auto is_it = [&](const Buffer& buffer) { return buffer->name == entry.first; };
    if (std::ranges::none_of(func.buffer_params(), is_it))
      fail("'{}' has no array parameter named '{}'", func.name, entry.first);
  }
  for (const Var& var : symbols(func)) {
    if (!contains(known, var))
      fail("no argument of '{}' determines the size '{}'", func.name, var->name);
  }
  return graph;
}

CompiledFunction::CompiledFunction(const Function& func, const Target& target,
                                   const FunctionOptions& options)
    : CompiledFunction(graph_of(func, options), target) {}

CompiledFunction::CompiledFunction(const Graph& graph, const Target& target)
    : model_(build_module(graph, target)), is_output_(map(graph.inputs, [&](const Buffer& input) {
        return contains(graph.nodes[0].outputs, input);
      })) {}

void CompiledFunction::operator()(std::span<const TensorView> arguments) const {
  const std::vector<Buffer>& params = model_.inputs();
  if (arguments.size() != params.size()) {
    fail("the kernel takes {} arguments ({}), but got {}", params.size(),
         join(map(params, [](const Buffer& param) { return param->name; })), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    for (size_t j = 0; is_output_[i] && j < arguments.size(); ++j) {
      if (i != j && overlaps(arguments[i], arguments[j]))
        fail("the output '{}' overlaps '{}' in memory", params[i]->name, params[j]->name);
    }
  }
  model_.run(arguments, {});
}

void CompiledFunction::operator()(const std::vector<Argument>& arguments) const {
  const std::vector<Tensor> tensors = map(arguments, to_tensor);
  (*this)(map(tensors, TensorView::of));
}

}  // namespace tw
