#include "graph/ops/reductions.h"

#include "graph/ops/elementwise.h"

namespace tw {

DType accumulator_type(DType type) { return type == kFloat16 ? kFloat32 : type; }

Buffer convert(GraphBuilder& graph, const Buffer& x, DType type) {
  return x->type == type
             ? x
             : graph.compute(x->shape, [&](const Exprs& at) { return cast(type, x[at]); });
}

Buffer reduce(GraphBuilder& graph, const Buffer& x, Reducer reducer, Axes axes, bool keep_dims,
              const std::function<Expr(const Expr&)>& term) {
  std::ranges::sort(axes);
  const Axes others =
      filter(axis_range(0, x.rank()), [&](size_t axis) { return !contains(axes, axis); });
  const Exprs shape =
      keep_dims ? with_items(x->shape, axes, Exprs(axes.size(), 1)) : take(x->shape, others);
  const Buffer total =
      graph.reduce(shape, reducer, take(x->shape, axes), [&](const Exprs& at, const Exprs& step) {
        const Exprs kept = keep_dims ? at : with_items(x->shape, others, at);
        const Expr element = cast(accumulator_type(x->type), x[with_items(kept, axes, step)]);
        return term ? term(element) : element;
      });
  return convert(graph, total, x->type);
}

Buffer mean(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  const Buffer total =
      reduce(graph, convert(graph, x, accumulator_type(x->type)), Reducer::Sum, axes, keep_dims);
  const Expr count = cast(total->type, product(take(x->shape, axes)));
  return graph.compute(total->shape, [&](const Exprs& at) {
    return cast(x->type,
                make_op(count.type().is_float() ? Op::Div : Op::TruncDiv, {total[at], count}));
  });
}

Buffer softmax(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  const Buffer wide = convert(graph, x, accumulator_type(x->type));
  const Buffer peak = reduce(graph, wide, Reducer::Max, axes, true);
  const Buffer weights = elementwise(
      graph, {wide, peak}, [](const Exprs& v) { return make_op(Op::Exp, {v[0] - v[1]}); });
  const Buffer total = reduce(graph, weights, Reducer::Sum, axes, true);
  const Buffer scale = elementwise(graph, {total}, [](const Exprs& v) { return 1.0 / v[0]; });
  return convert(graph, elementwise(graph, Op::Mul, {weights, scale}), x->type);
}

Standardized standardize(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon) {
  const Buffer wide = convert(graph, x, accumulator_type(x->type));
  const Buffer centre = mean(graph, wide, axes, true);
  const Buffer centred = elementwise(graph, Op::Sub, {wide, centre});
  const Buffer squares =
      reduce(graph, centred, Reducer::Sum, axes, true, [](const Expr& v) { return v * v; });
  const Expr count = cast(wide->type, product(take(x->shape, axes)));
  const Buffer scale = elementwise(graph, {squares}, [&](const Exprs& v) {
    return 1.0 / make_op(Op::Sqrt, {v[0] / count + epsilon});
  });
  return {convert(graph, elementwise(graph, Op::Mul, {centred, scale}), x->type), centre, scale};
}

}  // namespace tw
