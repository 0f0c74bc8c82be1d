#include "engine/function.h"

#include "graph/builder.h"
#include "graph/index_checks.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "ir/verifier.h"
#include "rules/rules.h"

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

bool has_own_schedule(const Function& func) {
  return has_loops(func.body, [](const For& loop) {
    return loop.kind != LoopKind::Serial && loop.kind != LoopKind::ThreadBound;
  });
}

void check_arguments(const std::vector<Parameter>& signature,
                     std::span<const TensorView> arguments) {
  check_argument_count(signature, arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    for (size_t j = 0; signature[i].is_output && j < arguments.size(); ++j) {
      if (i != j && overlaps(arguments[i], arguments[j]))
        fail("the output '{}' overlaps '{}' in memory", signature[i].name, signature[j].name);
    }
  }
}

}  // namespace

std::vector<Parameter> signature_of(const Function& func, const FunctionOptions& options) {
  const std::vector<Buffer> written = buffers_written(func.body);
  std::vector<Parameter> signature;
  for (const Param& param : func.params) {
    if (const auto* var = std::get_if<Var>(&param)) {
      signature.push_back({.name = (*var)->name, .type = var->type(), .is_scalar = true});
    } else if (const auto& buffer = std::get<Buffer>(param);
               !options.constants.contains(buffer->name)) {
      signature.push_back(
          {.name = buffer->name, .type = buffer->type, .is_output = contains(written, buffer)});
    }
  }
  return signature;
}

void check_argument_count(const std::vector<Parameter>& signature, size_t count) {
  if (count == signature.size()) return;
  fail("the kernel takes {} arguments ({}), outputs included, but got {}", signature.size(),
       join(map(signature, std::mem_fn(&Parameter::name))), count);
}

std::vector<size_t> order_arguments(const std::vector<Parameter>& signature, size_t positional,
                                    const std::vector<std::string>& named) {
  for (const std::string& name : named) {
    const auto found = std::ranges::find(signature, name, &Parameter::name);
    if (found == signature.end()) {
      fail("the kernel has no parameter '{}'. It takes ({})", name,
           join(map(signature, std::mem_fn(&Parameter::name))));
    }
    if (found - signature.begin() < static_cast<std::ptrdiff_t>(positional))
      fail("'{}' is given twice, by position and by name", name);
  }
  check_argument_count(signature, positional + named.size());
  std::vector<size_t> order(signature.size());
  for (size_t i = 0; i < order.size(); ++i) {
    order[i] = i < positional ? i : positional + index_of(named, signature[i].name);
    if (order[i] == order.size()) fail("two parameters share a name, so give them by position");
  }
  return order;
}

void interpret_views(const Function& func, std::span<const TensorView> arguments) {
  const std::vector<Parameter> signature = signature_of(func);
  check_arguments(signature, arguments);
  std::vector<Argument> values;
  for (const TensorView& view : arguments) {
    const Tensor tensor(view.type, {view.dims.begin(), view.dims.end()}, view.data);
    values.push_back(signature[values.size()].is_scalar
                         ? Argument(Scalar::read(view.type, tensor.data()))
                         : tensor);
  }
  interpret(func, values);
}

Schedule choose_schedule(const Function& func, const Target& target) {
  if (has_own_schedule(func)) return Schedule(func);
  return auto_schedule(func, target).sch;
}

Graph graph_of(const Function& func, const FunctionOptions& options) {
  verify(func);
  Graph graph;
  const bool is_scheduled = options.is_scheduled || has_own_schedule(func);
  for (const Check& check : index_checks(func))
    graph.nodes.push_back(Node::make({func.name}, check));
  Node& node = graph.nodes.emplace_back(Node::make({func.name}, func.body));
  node.is_scheduled = is_scheduled;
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

void call_kernel(const Model& model, const std::vector<Parameter>& signature,
                 std::span<const TensorView> arguments) {
  check_arguments(signature, arguments);
  model.run(arguments, {});
}

}  // namespace tw
