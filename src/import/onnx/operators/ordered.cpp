// Operators that accumulate, scatter, sort or select.

#include "import/onnx/operators/formulas.h"
#include "ops/movement.h"
#include "ops/selection.h"
#include "ops/updates.h"

namespace tw::onnx {
namespace {

NodeImporter running(Reducer reducer) {
  return [=](NodeView& node) {
    const Dims axis = node.constants("axis", 1).value_or(Dims());
    if (axis.size() != 1) fail("the axis must be one number");
    return accumulate(node.graph, node.input(0), resolve_axis(axis[0], node.input(0).rank()),
                      reducer, node.integer("exclusive", 0) != 0, node.integer("reverse", 0) != 0);
  };
}

Merge reduction_of(NodeView& node) {
  // In the order of Merge.
  return static_cast<Merge>(
      choice_of(node, "reduction", {"none", "add", "mul", "min", "max", "mean"}));
}

Outputs scatter_along(NodeView& node) {
  const size_t axis = resolve_axis(node.integer("axis", 0), node.input(0).rank());
  return scatter_elements(node.graph, node.input(0), node.input(1), node.input(2), axis,
                          reduction_of(node));
}

Outputs update_cache(NodeView& node) {
  const size_t axis = resolve_axis(node.integer("axis", -2), node.input(0).rank());
  if (axis == 0) fail("the axis cannot be the batch's");
  const std::string mode = node.text("mode", "linear");
  if (mode != "linear" && mode != "circular")
    fail("'mode' must be linear or circular, not '{}'", mode);
  return scatter_runs(node.graph, node.input(0), node.optional_input(2), node.input(1), axis,
                      mode == "circular");
}

/// The tensor and its axis, for operators that flatten it if they are given no axis.
std::pair<Buffer, size_t> input_and_axis(NodeView& node) {
  const Buffer& x = node.input(0);
  if (!node.has("axis")) return {as_vector(node.graph, x), 0};
  return {x, resolve_axis(node.integer("axis"), x.rank())};
}

Outputs compress_of(NodeView& node) {
  const auto [x, axis] = input_and_axis(node);
  return compress(node.graph, x, node.input(1), axis);
}

Outputs top_k_of(NodeView& node) {
  const Buffer& x = node.input(0);
  const size_t axis = resolve_axis(node.integer("axis", -1), x.rank());
  const Exprs count = node.sizes("k", 1).value_or(Exprs());
  if (count.size() != 1) fail("k must be one number");
  node.ignore("sorted");
  const auto [values, positions] =
      top_k(node.graph, x, axis, count[0], node.integer("largest", 1) != 0);
  return std::vector{values, positions};
}

Outputs unique(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const auto [x, axis] = input_and_axis(node);
  const Groups groups = group_slices(graph, x, axis, node.integer("sorted", 1) != 0);
  return std::vector{gather(graph, x, groups.firsts, axis), groups.firsts, groups.membership,
                     groups.sizes};
}

Outputs non_max_suppression(NodeView& node) {
  const Expr overlap_limit = cast(node.input(0)->type, node.has_input(3) ? node.scalar(3) : 0);
  node.graph.require(le(0, overlap_limit) & le(overlap_limit, 1),
                     "iou_threshold must be from 0 to 1");
  return suppress_boxes(
      node.graph, node.input(0), node.input(1),
      {node.has_input(2) ? cast(kIndex, node.scalar(2)) : 0, overlap_limit,
       node.has_input(4) ? node.scalar(4) : Expr(), node.integer("center_point_box", 0) != 0});
}

}  // namespace

OperatorTable ordered_operators() {
  return {
      {"Compress", compress_of},
      {"CumProd", running(Reducer::Product)},
      {"CumSum", running(Reducer::Sum)},
      {"NonMaxSuppression", non_max_suppression},
      {"NonZero", [](NodeView& node) { return nonzero(node.graph, node.input(0)); }},
      {"Scatter", scatter_along},
      {"ScatterElements", scatter_along},
      {"ScatterND",
       [](NodeView& node) {
         return scatter_slices(node.graph, node.input(0), node.input(1), node.input(2),
                               reduction_of(node));
       }},
      {"TensorScatter", update_cache},
      {"TopK", top_k_of},
      {"Unique", unique},
  };
}

}  // namespace tw::onnx
