#include "ops/movement.h"

#include "import/onnx/operator.h"

namespace tw::onnx {
namespace {

/// No axis is this long, so a slice bound beyond it means "to the end".
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 48;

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
  const auto is_open = [&](const Expr& e) { return !e.as_int() && !graph.prove(le(0, e)); };
  if (contains(shape, -1) || std::ranges::none_of(shape, is_open)) {
    std::ranges::replace(shape, Expr(-1), Expr());
    return reshape(graph, x, shape);
  }
  Expr inferred_count = 0;
  Expr given = 1;
  for (const Expr& extent : shape) {
    inferred_count = inferred_count + select(eq(extent, -1), 1, 0);
    given = given * select(eq(extent, -1), 1, extent);
  }
  graph.require(le(inferred_count, 1), "only one extent of a shape can be inferred");
  const Expr inferred = graph.read_size(x.size() / given);
  return reshape(graph, x, graph.checked_shape(map(shape, [&](const Expr& extent) {
    return select(eq(extent, -1), inferred, extent);
  })));
}

Outputs flatten_to_matrix(NodeView& node) {
  const Buffer& x = node.input(0);
  const int64_t axis = node.integer("axis", 1);
  const size_t split = axis == std::ssize(x->shape) ? x.rank() : resolve_axis(axis, x.rank());
  return reshape(node.graph, x,
                 {product(slice(x->shape, 0, split)), product(slice(x->shape, split))});
}

Outputs squeeze(NodeView& node) {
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
  for (const size_t axis : axes)
    node.graph.require(eq(x->shape[axis], 1), "cannot squeeze axis {}, whose extent is {}",
                       {axis, x->shape[axis]});
  const Axes kept =
      filter(axis_range(0, x.rank()), [&](size_t axis) { return !contains(axes, axis); });
  return node.graph.compute(take(x->shape, kept), [&](const Exprs& at) {
    return x[with_items(Exprs(x.rank(), 0), kept, at)];
  });
}

Outputs unsqueeze(NodeView& node) {
  const Buffer& x = node.input(0);
  const std::optional<Dims> given = node.constants("axes", 1);
  if (!given) fail("the axes are missing");
  const size_t rank = x.rank() + given->size();
  const Axes axes = resolve_axes(*given, rank);
  const Axes kept = filter(axis_range(0, rank), [&](size_t axis) { return !contains(axes, axis); });
  return node.graph.compute(with_items(Exprs(rank, 1), kept, x->shape),
                            [&](const Exprs& at) { return x[take(at, kept)]; });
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
  const Expr& extent = x->shape[axis];
  const auto count = static_cast<int64_t>(node.output_count());
  if (count == 0 || node.integer("num_outputs", count) != count)
    fail("'num_outputs' must be the number of outputs");
  Exprs lengths = node.sizes("split", 1).value_or(Exprs());
  if (lengths.empty()) {
    const Expr each = ceil_div(extent, count);
    for (int64_t i = 0; i < count; ++i) lengths.push_back(i + 1 < count ? each : extent - each * i);
  }
  if (std::ssize(lengths) != count)
    fail("there are {} lengths for {} outputs", lengths.size(), count);
  Exprs starts = {0};
  for (const Expr& length : lengths) {
    node.graph.require(le(0, length) & le(length, extent),
                       "a part of length {} does not fit in an extent of {}", {length, extent});
    starts.push_back(starts.back() + length);
  }
  node.graph.require(eq(starts.back(), extent), "the parts add up to {}, but the extent is {}",
                     {starts.back(), extent});
  return map(axis_range(0, lengths.size()),
             [&](size_t i) { return cut(node.graph, x, {{axis, starts[i], lengths[i]}}); });
}

Cut slice_axis(const GraphBuilder& graph, size_t axis, const Expr& extent, const Expr& start,
               const Expr& end, const Expr& step) {
  const Expr forward = lt(0, step);
  const Expr lowest = select(forward, 0, -1);
  const auto place = [&](const Expr& bound, const Expr& low, const Expr& high) {
    if (bound.as_int() >= kBeyondAnyAxis) return high;
    if (bound.as_int().value_or(0) <= -kBeyondAnyAxis) return minimum(low, high);
    return minimum(maximum(select(lt(bound, 0), bound + extent, bound), low), high);
  };
  const Expr first = graph.simplify(place(start, 0, extent + lowest));
  const Expr last = graph.simplify(place(end, lowest, extent + lowest));
  const Expr stride = minimum(maximum(step, -kBeyondAnyAxis), kBeyondAnyAxis);
  return {
      axis, first,
      maximum(select(forward, ceil_div(last - first, stride), ceil_div(first - last, -stride)), 0),
      stride};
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
  return cut(node.graph, x, map(axis_range(0, axes.size()), [&](size_t i) {
               node.graph.require(ne(steps[i], 0), "a step is zero");
               return slice_axis(node.graph, axes[i], x->shape[axes[i]], (*starts)[i], (*ends)[i],
                                 steps[i]);
             }));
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
      {"Squeeze", squeeze},
      {"Transpose", permute},
      {"Unsqueeze", unsqueeze},
  };
}

}  // namespace tw::onnx
