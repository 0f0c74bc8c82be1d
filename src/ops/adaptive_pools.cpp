// Result i of m covers the inputs from floor(i n / m) up to ceil((i + 1) n / m). With the roles
// swapped, that is also which results cover an input. So the gradient is the same sum.

#include "ops/adaptive_pools.h"

namespace tw {
namespace {

Range stretch_of(const Expr& index, const Expr& count, const Expr& extent) {
  const Expr first = index * extent / count;
  return {first, ceil_div((index + 1) * extent, count) - first};
}

Axes pooled_axes(const Exprs& a, const Exprs& b) {
  return filter(axis_range(0, a.size()), [&](size_t axis) { return a[axis] != b[axis]; });
}

Buffer sum_stretches(GraphBuilder& graph, const Buffer& x, const Exprs& shape) {
  const Axes axes = pooled_axes(x->shape, shape);
  if (axes.empty()) return x;
  const Exprs longest = map(axes, [&](size_t axis) {
    const Expr& extent = x->shape[axis];
    const Expr count = maximum(shape[axis], 1);
    return ceil_div(extent, count) + select(eq(extent % count, 0) | eq(count % extent, 0), 0, 1);
  });
  return graph.reduce(shape, Reducer::Sum, longest, [&](const Exprs& at, const Exprs& step) {
    Exprs source = at;
    Expr inside = true;
    for (size_t dim = 0; dim < axes.size(); ++dim) {
      const Range own = stretch_of(at[axes[dim]], shape[axes[dim]], x->shape[axes[dim]]);
      source[axes[dim]] = own.min + step[dim];
      inside = inside & lt(step[dim], own.extent);
    }
    return select(inside, x[source], 0);
  });
}

/// Divides each element of a pool's result by the number of inputs that it covers.
Buffer per_input(GraphBuilder& graph, const Buffer& pooled, const Exprs& input_shape) {
  return graph.compute(pooled->shape, [&](const Exprs& at) {
    const Exprs lengths = map(pooled_axes(pooled->shape, input_shape), [&](size_t axis) {
      return stretch_of(at[axis], pooled->shape[axis], input_shape[axis]).extent;
    });
    return pooled[at] / cast(pooled->type, product(lengths));
  });
}

}  // namespace

Buffer adaptive_average_pool(GraphBuilder& graph, const Buffer& x, const Exprs& shape) {
  return per_input(graph, sum_stretches(graph, x, shape), x->shape);
}

Buffer adaptive_average_pool_gradient(GraphBuilder& graph, const Buffer& gradient,
                                      const Exprs& shape) {
  return sum_stretches(graph, per_input(graph, gradient, shape), shape);
}

}  // namespace tw
