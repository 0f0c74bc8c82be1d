#include "graph/passes/node_kinds.h"

#include "ir/tables.h"
#include "ir/usage.h"

namespace tw {
namespace {

NodeKind kind_of_reduction(const Stage& stage) {
  const std::vector<Var> spatial = axis_vars(stage.spatial);
  const Exprs loads = loads_in(stage.term());
  if (is_product_sum(stage)) {
    // A depthwise convolution has one operand that follows every axis, and none in groups.
    const auto follows_all = [&](const Expr& load) {
      return std::ranges::all_of(spatial, [&](const Var& axis) { return uses(load, axis); }) &&
             load->args.size() == spatial.size() && stage.reduce.back().domain.extent.as_int() == 1;
    };
    return std::ranges::any_of(loads, follows_all) ? NodeKind::Window : NodeKind::Contraction;
  }
  return stage.has_sliding_window() ? NodeKind::Window : NodeKind::Reduction;
}

}  // namespace

std::vector<NodeKind> classify_nodes(const std::vector<std::optional<Stage>>& stages) {
  std::set<Buffer> transformed;
  return map(stages, [&](const std::optional<Stage>& stage) {
    if (!stage) return NodeKind::Opaque;
    if (stage->reduction) return kind_of_reduction(*stage);
    if (stage->value.op() == Op::Load && transformed.contains(stage->value->buffer))
      return NodeKind::Assembly;
    if (stage->value.op() == Op::Load || stage->value.op() == Op::Const) return NodeKind::View;
    if (only_moves_data(stage->value)) return NodeKind::Copy;
    if (table_axes(*stage).empty()) return NodeKind::Elementwise;
    transformed.insert(stage->buffer);
    return NodeKind::Transform;
  });
}

}  // namespace tw
