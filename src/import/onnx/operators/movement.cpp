#include "ops/movement.h"

#include "import/onnx/operator.h"
#include "ops/slicing.h"

namespace tw::onnx {
namespace {

size_t axis_of(NodeView& node, std::optional<int64_t> fallback) {
  return resolve_axis(node.integer("axis", fallback), node.input(0).rank());
}

/// Resolves a 0 in a shape, which stands for the input's extent along the same axis.
Expr copy_if_zero(GraphBuilder& graph, const Expr& extent, const Buffer& x, size_t dim) {
  if (dim >= x.rank()) {
    graph.require(ne(extent, 0), "extent {} of the shape is 0, but the input has no such axis",
                  {dim});
    return extent;
  }
  if (extent.as_int() || !graph.prove(le(0, extent)))
    return graph.simplify(select(eq(extent, 0), x->shape[dim], extent));
  // A size stays as it is, since a choice here would slow every kernel after it.
  if (extent != graph.simplify(x->shape[dim])) {
    graph.require(ne(extent, 0) | eq(x->shape[dim], 0),
                  "extent {} of the shape is a size that is 0 in this call, which ONNX reads as "
                  "the input's extent {}. Set allowzero to reshape empty tensors",
                  {dim, x->shape[dim]});
  }
  return extent;
}

Outputs reshape_to(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  Exprs shape = graph.read_sizes(node.input(1));
  if (node.integer("allowzero", 0) == 0) {
    for (size_t dim = 0; dim < shape.size(); ++dim)
      shape[dim] = copy_if_zero(graph, shape[dim], x, dim);
  }
  return reshape_inferring(graph, x, shape);
}

Outputs flatten_to_matrix(NodeView& node) {
  const Buffer& x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const size_t split = axis == std::ssize(x->shape) ? x.rank() : resolve_axis(axis, x.rank());
  return reshape(node.graph, x,
                 {product(slice(x->shape, 0, split)), product(slice(x->shape, split))});
}

Outputs squeeze_of(NodeView& node) {
  const Buffer& x = node.input(0);
  const std::optional<Dims> given = node.constants("axes", 1);
  const auto is_one = [&](size_t axis) {
    return node.graph.guess(node.place.step(axis).path, eq(x->shape[axis], 1), false,
                            "the rank of the result depends on which extents are 1, and this code "
                            "is for others. Give the axes, or fix the input's shape");
  };
  Axes axes = given ? resolve_axes(*given, x.rank()) : Axes();
  for (size_t axis = 0; !given && axis < x.rank(); ++axis) {
    if (is_one(axis)) axes.push_back(axis);
  }
  return squeeze(node.graph, x, axes);
}

Outputs unsqueeze_of(NodeView& node) {
  const Buffer& x = node.input(0);
  const std::optional<Dims> given = node.constants("axes", 1);
  if (!given) fail("the axes are missing");
  return unsqueeze(node.graph, x, resolve_axes(*given, x.rank() + given->size()));
}

Outputs permute(NodeView& node) {
  const Buffer& x = node.input(0);
  Axes order = axis_range(0, x.rank());
  std::ranges::reverse(order);
  return transpose(node.graph, x,
                   node.has("perm") ? resolve_axes(node.integers("perm"), x.rank()) : order);
}

Outputs split(NodeView& node) {
  const Buffer& x = node.input(0);
  const size_t axis = axis_of(node, 0);
  const auto count = static_cast<int64_t>(node.output_count());
  if (count == 0 || node.integer("num_outputs", count) != count)
    fail("'num_outputs' must be the number of outputs");
  Exprs lengths = node.sizes("split", 1).value_or(Exprs());
  if (lengths.empty()) lengths = even_lengths(x->shape[axis], count);
  if (std::ssize(lengths) != count)
    fail("there are {} lengths for {} outputs", lengths.size(), count);
  return split_along(node.graph, x, axis, lengths);
}

Outputs slice_of(NodeView& node) {
  const Buffer& x = node.input(0);
  const std::optional<Exprs> starts = node.sizes("starts", 1);
  const std::optional<Exprs> ends = node.sizes("ends", 2);
  if (!starts || !ends) fail("the starts and the ends are both needed");
  const std::optional<Dims> given = node.constants("axes", 3);
  const Axes axes =
      given ? resolve_axes(*given, x.rank()) : axis_range(0, std::min(starts->size(), x.rank()));
  const Exprs steps = node.sizes("steps", 4).value_or(Exprs(axes.size(), 1));
  if (starts->size() != axes.size() || ends->size() != axes.size() || steps.size() != axes.size()) {
    fail("the starts, ends, axes and steps must have one length");
  }
  const auto along = [&](size_t i) {
    return AxisSlice{axes[i], (*starts)[i], (*ends)[i], steps[i]};
  };
  return strided_slice(node.graph, x, map(axis_range(0, axes.size()), along));
}

}  // namespace

OperatorTable movement_operators() {
  return {
      {"Concat",
       [](NodeView& node) { return concatenate(node.graph, node.inputs(), axis_of(node, {})); }},
      {"Expand",
       [](NodeView& node) {
         return expand(node.graph, node.input(0), node.graph.read_sizes(node.input(1)));
       }},
      {"Flatten", flatten_to_matrix},
      {"Gather",
       [](NodeView& node) {
         return gather(node.graph, node.input(0), node.input(1), axis_of(node, 0));
       }},
      {"GatherElements",
       [](NodeView& node) {
         return gather_elements(node.graph, node.input(0), node.input(1), axis_of(node, 0));
       }},
      {"Reshape", reshape_to},
      {"Slice", slice_of},
      {"Split", split},
      {"Squeeze", squeeze_of},
      {"Transpose", permute},
      {"Unsqueeze", unsqueeze_of},
  };
}

}  // namespace tw::onnx
