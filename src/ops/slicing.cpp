#include "ops/slicing.h"

#include "ops/movement.h"

namespace tw {
namespace {

/// No axis is this long, so a slice bound beyond it means "to the end".
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 48;

Cut as_cut(GraphBuilder& graph, const AxisSlice& wanted, const Expr& extent) {
  const auto& [axis, start, end, step] = wanted;
  graph.require(ne(step, 0), "a step is zero");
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

}  // namespace

Buffer strided_slice(GraphBuilder& graph, const Buffer& x, const std::vector<AxisSlice>& slices) {
  const auto resolve = [&](const AxisSlice& each) {
    return as_cut(graph, each, x->shape[each.axis]);
  };
  return cut(graph, x, map(slices, resolve));
}

Buffer slice_at(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& position,
                DType type) {
  return graph.compute(drop(x->shape, {axis}), [&](const Exprs& at) {
    return cast(type, x[insert_at(at, axis, position)]);
  });
}

std::vector<Buffer> split_along(GraphBuilder& graph, const Buffer& x, size_t axis,
                                const Exprs& lengths) {
  const Expr& extent = x->shape[axis];
  Exprs starts = {0};
  for (const Expr& length : lengths) {
    graph.require(le(0, length) & le(length, extent),
                  "a part of length {} does not fit in an extent of {}", {length, extent});
    starts.push_back(starts.back() + length);
  }
  graph.require(eq(starts.back(), extent), "the parts add up to {}, but the extent is {}",
                {starts.back(), extent});
  return map(axis_range(0, lengths.size()),
             [&](size_t i) { return cut(graph, x, {{axis, starts[i], lengths[i]}}); });
}

Exprs even_lengths(const Expr& extent, int64_t count) {
  const Expr each = ceil_div(extent, count);
  return concat(Exprs(static_cast<size_t>(count - 1), each), {extent - each * (count - 1)});
}

}  // namespace tw
