#include "ops/statistics.h"

#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace tw {
namespace {

Buffer divided(GraphBuilder& graph, const Buffer& x, const Expr& count) {
  return elementwise(graph, {x}, [&](const Exprs& v) { return v[0] / cast(x->type, count); });
}

}  // namespace

Buffer sum_by_samples(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  const Axes inner = filter(axes, [](size_t axis) { return axis != 0; });
  const bool is_split = !inner.empty() && inner != axes && axes.size() < x.rank();
  if (!is_split) return reduce(graph, x, Reducer::Sum, axes, keep_dims);
  return reduce(graph, reduce(graph, x, Reducer::Sum, inner, keep_dims), Reducer::Sum, {0},
                keep_dims);
}

Buffer mean_by_samples(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  return divided(graph, sum_by_samples(graph, x, axes, keep_dims), product(take(x->shape, axes)));
}

Moments moments(GraphBuilder& graph, const Buffer& x, const Axes& axes, const Expr& correction) {
  const Buffer centre = mean_by_samples(graph, x, axes, true);
  const Buffer squares =
      elementwise(graph, {x, centre}, [](const Exprs& v) { return (v[0] - v[1]) * (v[0] - v[1]); });
  const Expr count = cast(kFloat64, product(take(x->shape, axes))) - cast(kFloat64, correction);
  return {centre, divided(graph, sum_by_samples(graph, squares, axes, true), maximum(count, 0.0))};
}

}  // namespace tw
