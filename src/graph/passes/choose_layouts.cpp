#include "arith/analyzer.h"
#include "graph/passes/passes.h"
#include "ir/tables.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

Exprs move_to_end(Exprs items, size_t position) {
  const auto moved = items.begin() + static_cast<std::ptrdiff_t>(position);
  std::rotate(moved, moved + 1, items.end());
  return items;
}

/// The output channels of a contraction: the last dimension that its weights vary along, preferring
/// one that the other operand does not.
std::optional<size_t> weights_dimension(const Stage& stage, const std::set<Buffer>& constants) {
  const auto is_constant = [&](const Expr& operand) {
    return std::ranges::all_of(loads_in(operand),
                               [&](const Expr& load) { return constants.contains(load->buffer); });
  };
  const Exprs& operands = stage.term()->args;
  const size_t side = is_constant(operands[0]) && !is_constant(operands[1]) ? 0 : 1;
  for (const bool exclusive : {true, false}) {
    for (size_t dim = stage.indices.size(); dim-- > 0;) {
      const Var& axis = stage.indices[dim];
      if (uses(operands[side], axis) && !(exclusive && uses(operands[1 - side], axis))) return dim;
    }
  }
  return std::nullopt;
}

/// The dimension along which the stage reads a full-sized input contiguously. An input that has
/// been moved wins over one that has not, since a contraction chose that.
std::optional<size_t> inherited_dimension(const Stage& stage, const std::set<Buffer>& constants) {
  const Analyzer context = Analyzer().keeping_unit_loops();
  for (const Expr& load : loads_in(stage.term())) {
    const auto follows = [&](const Axis& axis) {
      return axis.domain.extent.as_int() == 1 || uses(load, axis.var);
    };
    if (load->args.empty() || constants.contains(load->buffer) ||
        !std::ranges::all_of(stage.spatial, follows))
      continue;
    const Polynomial innermost = context.normalize(load->args.back());
    for (size_t dim = 0; dim + 1 < stage.indices.size(); ++dim) {
      if (stride_along(innermost, stage.indices[dim]) == 1) return dim;
    }
  }
  return std::nullopt;
}

}  // namespace

Graph choose_layouts(Graph graph) {
  const std::set<Buffer> constants = find_constant_values(graph);
  std::set<Buffer> fixed(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    if (node.body() == nullptr || node.is_scheduled)
      fixed.insert(node.inputs.begin(), node.inputs.end());
  }
  struct Move {
    Buffer buffer;
    size_t dim;
  };
  std::map<Buffer, Move> moves;
  const auto apply_moves = [&](Node& node, const std::vector<Buffer>& values) {
    for (const Buffer& value : values) {
      const auto move = moves.find(value);
      if (move == moves.end()) continue;
      const auto reorder = [&](const Exprs& indices) {
        return move_to_end(indices, move->second.dim);
      };
      node = Node::make(node.origins, redirect(*node.body(), value, move->second.buffer, reorder));
    }
  };
  for (Node& node : graph.nodes) {
    apply_moves(node, std::vector(node.inputs));
    const std::optional<Stage> stage = node.stage();
    if (!stage || fixed.contains(stage->buffer) || constants.contains(stage->buffer)) continue;
    // A table of formulas, such as a Winograd transform, was given its layout on purpose.
    if (!table_axes(*stage).empty()) continue;
    const std::optional<size_t> dim = is_product_sum(*stage)
                                          ? weights_dimension(*stage, constants)
                                          : inherited_dimension(*stage, constants);
    if (!dim || *dim + 1 == stage->indices.size()) continue;
    moves[stage->buffer] = {stage->buffer.reshaped(move_to_end(stage->buffer->shape, *dim)), *dim};
    apply_moves(node, {stage->buffer});
  }
  return graph;
}

}  // namespace tw
