// An output is a copy of a value, which fusion merges with the kernel that makes the value. It
// cannot if other kernels read the value too, as they read all that a forward pass saves.

#include <ranges>

#include "arith/analyzer.h"
#include "graph/passes/passes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Whether the kernel is views that leave each element of its one input at the same offset.
bool only_renames(const Node& node) {
  if (node.body() == nullptr || node.inputs.size() != 1 || node.outputs.size() != 1) return false;
  const Buffer& output = node.outputs[0];
  const std::vector<Axis> axes = make_axes(output->shape, AxisKind::Spatial, "i");
  Analyzer domain;
  domain.bind(axes);
  Expr element = output[axis_vars(axes)];
  const std::vector<Stmt> nests = as_seq(*node.body()).stmts;
  for (const Stmt& nest : std::views::reverse(nests)) {
    const std::optional<Stage> stage = Node::make({}, nest).stage();
    if (!stage || stage->value.op() != Op::Load || stage->buffer != element->buffer) return false;
    element = domain.simplify(stage->value_at(element->args));
    if (element.op() != Op::Load) return false;
  }
  const Buffer& input = node.inputs[0];
  const auto is_known_by_then = [&](const Var& size) { return uses(input->shape, size); };
  return std::ranges::all_of(output->shape,
                             [&](const Expr& extent) {
                               return std::ranges::all_of(vars_in(extent), is_known_by_then);
                             }) &&
         domain.prove_equal(input.size(), output.size()) &&
         domain.prove_equal(input.offset(element->args), output.offset(axis_vars(axes)));
}

}  // namespace

Graph write_outputs_in_place(Graph graph) {
  const std::set<Buffer> constants = find_constant_values(graph);
  std::set<Buffer> movable;
  for (const Node& node : graph.nodes) {
    const bool is_plain_kernel = node.body() != nullptr && !node.edit;
    if (is_plain_kernel) movable.insert(node.outputs.begin(), node.outputs.end());
    for (const Buffer& input : is_plain_kernel ? std::vector<Buffer>() : node.inputs)
      movable.erase(input);
  }
  std::erase_if(movable, [&](const Buffer& value) {
    return constants.contains(value) || contains(graph.outputs, value) ||
           contains(graph.inputs, value);
  });
  std::erase_if(graph.nodes, [&](const Node& node) {
    const bool is_spare = node.outputs.size() == 1 && contains(graph.outputs, node.outputs[0]) &&
                          only_renames(node) && movable.erase(node.inputs[0]) == 1;
    if (is_spare) graph.homes[node.inputs[0]] = node.outputs[0];
    return is_spare;
  });
  return graph;
}

}  // namespace tw
