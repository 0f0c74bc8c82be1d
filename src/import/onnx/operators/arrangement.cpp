// Operators that repeat, mask, pad or rearrange elements.

#include "ops/arrangement.h"

#include "import/onnx/operators/formulas.h"
#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/sampling.h"

namespace tw::onnx {
namespace {

Outputs pad_with(NodeView& node) {
  const Buffer& x = node.input(0);
  const Border border =
      std::array{Border::Zero, Border::Edge, Border::Reflect,
                 Border::Wrap}[choice_of(node, "mode", {"constant", "edge", "reflect", "wrap"})];
  const std::optional<Dims> given = node.constants("axes", 3);
  const Axes axes = given ? resolve_axes(*given, x.rank()) : axis_range(0, x.rank());
  const Exprs pads = node.sizes("pads", 1).value_or(Exprs());
  if (pads.size() != 2 * axes.size())
    fail("{} axes need {} pads, but there are {}", axes.size(), 2 * axes.size(), pads.size());
  for (const Expr& amount : pads)
    node.graph.require(le(-kLargestExtent, amount) & le(amount, kLargestExtent),
                       "a pad of {} is too large", {amount});
  const Exprs none(x.rank(), 0);
  const Exprs before = with_items(none, axes, pads);
  const Exprs after = with_items(none, axes, slice(pads, axes.size()));
  node.ignore("value");
  if (node.has_input(2)) require_same_type({x, node.input(2)});
  if (border != Border::Zero) return extend(node.graph, x, before, after, border);
  return pad(node.graph, x, before, after,
             cast(x->type, node.has_input(2) ? node.scalar(2) : node.real("value", 0)));
}

Outputs crop_or_pad(NodeView& node) {
  const Buffer& x = node.input(0);
  const Axes axes =
      node.has("axes") ? resolve_axes(node.integers("axes"), x.rank()) : axis_range(0, x.rank());
  return center_crop_pad(node.graph, x, axes, node.graph.read_sizes(node.input(1)));
}

Outputs tile_of(NodeView& node) {
  return tile(node.graph, node.input(0), node.graph.read_sizes(node.input(1)));
}

Outputs triangle_of(NodeView& node) {
  const Expr diagonal = node.has_input(1) ? cast(kIndex, node.scalar(1)) : 0;
  return triangle(node.graph, node.input(0), diagonal, node.integer("upper", 1) != 0);
}

Outputs eye_like(NodeView& node) {
  const Buffer& x = node.input(0);
  require_rank(x, 2, 2, "the input");
  const DType type = node.has("dtype") ? element_type(node.integer("dtype")) : x->type;
  return eye(node.graph, type, x->shape, node.integer("k", 0));
}

Outputs one_hot_of(NodeView& node) {
  const Buffer& indices = node.input(0);
  const Buffer& values = node.input(2);
  require_shape(node.graph, values, {2}, "the values");
  return one_hot(node.graph, indices,
                 {.axis = resolve_axis(node.integer("axis", -1), indices.rank() + 1),
                  .depth = whole_size(node.graph, node.scalar(1)),
                  .off = values[{0}],
                  .on = values[{1}],
                  .wraps = node.opset >= 11});
}

PixelBlocks blocks_of(NodeView& node) {
  return {node.integer("blocksize"), choice_of(node, "mode", {"DCR", "CRD"}) == 0};
}

Outputs reverse_sequence(NodeView& node) {
  const Buffer& x = node.input(0);
  const size_t batch = resolve_axis(node.integer("batch_axis", 1), x.rank());
  const size_t time = resolve_axis(node.integer("time_axis", 0), x.rank());
  return reverse_sequences(node.graph, x, node.input(1), batch, time);
}

Outputs gather_nd(NodeView& node) {
  const Buffer& indices = node.input(1);
  require_rank(indices, 1, SIZE_MAX, "the indices");
  const int64_t shared = node.integer("batch_dims", 0);
  if (shared < 0 || shared >= std::ssize(indices->shape)) fail("'batch_dims' cannot be {}", shared);
  return gather_slices(node.graph, node.input(0), indices, static_cast<size_t>(shared));
}

}  // namespace

OperatorTable arrangement_operators() {
  return {
      {"CenterCropPad", crop_or_pad},
      {"DepthToSpace",
       [](NodeView& node) { return depth_to_space(node.graph, node.input(0), blocks_of(node)); }},
      {"EyeLike", eye_like},
      {"GatherND", gather_nd},
      {"OneHot", one_hot_of},
      {"Pad", pad_with},
      {"ReverseSequence", reverse_sequence},
      {"SpaceToDepth",
       [](NodeView& node) { return space_to_depth(node.graph, node.input(0), blocks_of(node)); }},
      {"Tile", tile_of},
      {"Trilu", triangle_of},
  };
}

}  // namespace tw::onnx
