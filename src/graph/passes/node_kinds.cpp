#include "graph/passes/node_kinds.h"

#include "ir/tables.h"

namespace tw {
namespace {

NodeKind kind_of_reduction(const Stage& stage) {
  if (is_product_sum(stage)) return is_depthwise(stage) ? NodeKind::Window : NodeKind::Contraction;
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
    if (is_move(stage->value) || stage->value.op() == Op::Const) return NodeKind::View;
    if (only_moves_data(stage->value)) return NodeKind::Copy;
    if (table_axes(*stage).empty()) return NodeKind::Elementwise;
    transformed.insert(stage->buffer);
    return NodeKind::Transform;
  });
}

}  // namespace tw
