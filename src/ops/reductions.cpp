#include "ops/reductions.h"

#include <cmath>

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace tw {
namespace {

/// Drops the reduced dimensions of `x`, which have extent 1, unless they are to be kept.
Buffer finish(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  return keep_dims ? x : reshape(graph, x, drop(x->shape, axes));
}

}  // namespace

DType accumulator_type(DType type) { return type.is_narrow_float() ? kFloat32 : type; }

Buffer convert(GraphBuilder& graph, const Buffer& x, DType type) {
  return x->type == type
             ? x
             : graph.compute(x->shape, [&](const Exprs& at) { return cast(type, x[at]); });
}

Buffer reduce(GraphBuilder& graph, const Buffer& x, Reducer reducer, Axes axes, bool keep_dims,
              const std::function<Expr(const Expr&)>& term) {
  if (x->type.is_bool() && reducer == Reducer::Min) reducer = Reducer::And;
  if (x->type.is_bool() && reducer == Reducer::Max) reducer = Reducer::Or;
  const auto term_at = [&](const Exprs& at) {
    const Expr element = cast(accumulator_type(x->type), x[at]);
    return term ? term(element) : element;
  };
  if (axes.empty())
    return graph.compute(x->shape, [&](const Exprs& at) { return cast(x->type, term_at(at)); });
  std::ranges::sort(axes);
  const Axes others = other_axes(axes, x.rank());
  const Exprs shape =
      keep_dims ? with_items(x->shape, axes, Exprs(axes.size(), 1)) : take(x->shape, others);
  const Buffer total =
      graph.reduce(shape, reducer, take(x->shape, axes), [&](const Exprs& at, const Exprs& step) {
        const Exprs kept = keep_dims ? at : with_items(x->shape, others, at);
        return term_at(with_items(kept, axes, step));
      });
  return convert(graph, total, x->type);
}

Buffer mean(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  // A mean fits its type where the sum may not.
  const DType wide = x->type.is_integer() && x->type.bits < 64 ? kInt64 : accumulator_type(x->type);
  const Buffer total = reduce(graph, convert(graph, x, wide), Reducer::Sum, axes, keep_dims);
  const Expr count = cast(total->type, product(take(x->shape, axes)));
  return graph.compute(total->shape,
                       [&](const Exprs& at) { return cast(x->type, quotient(total[at], count)); });
}

Buffer norm(GraphBuilder& graph, const Buffer& x, int64_t p, const Axes& axes, bool keep_dims) {
  if (p < 1) fail("'p' must be positive, but is {}", p);
  if (p == 1) return reduce(graph, x, Reducer::Sum, axes, keep_dims, absolute);
  const Buffer total = reduce(graph, convert(graph, x, real_type(x->type)), Reducer::Sum, axes,
                              keep_dims, [&](const Expr& v) { return magnitude_power(v, p); });
  return elementwise(graph, {total}, [&](const Exprs& v) { return cast(x->type, root(v[0], p)); });
}

Buffer sum_of_squares(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  return reduce(graph, x, Reducer::Sum, axes, keep_dims, [](const Expr& v) { return v * v; });
}

Buffer log_sum(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  const Buffer total =
      reduce(graph, convert(graph, x, real_type(x->type)), Reducer::Sum, axes, keep_dims);
  return elementwise(graph, {total},
                     [&](const Exprs& v) { return cast(x->type, logarithm(v[0])); });
}

Buffer log_sum_exp(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims) {
  const Buffer wide = convert(graph, x, real_type(x->type));
  const Buffer shift =
      elementwise(graph, {reduce(graph, wide, Reducer::Max, axes, true)},
                  [](const Exprs& v) { return select(lt(absolute(v[0]), INFINITY), v[0], 0); });
  const Buffer total = reduce(graph, elementwise(graph, Op::Sub, {wide, shift}), Reducer::Sum, axes,
                              true, exponential);
  const Buffer result = elementwise(
      graph, {total, shift}, [&](const Exprs& v) { return cast(x->type, logarithm(v[0]) + v[1]); });
  return finish(graph, result, axes, keep_dims);
}

std::pair<Expr, Expr> extremes(GraphBuilder& graph, const Buffer& x) {
  const Axes all = axis_range(0, x.rank());
  return {reduce(graph, x, Reducer::Min, all, false)[{}],
          reduce(graph, x, Reducer::Max, all, false)[{}]};
}

Buffer position_of(GraphBuilder& graph, const Buffer& x, Reducer extreme, size_t axis,
                   bool keep_dims, bool last) {
  const Expr& extent = x->shape[axis];
  graph.require(lt(0, extent) | eq(product(drop(x->shape, {axis})), 0),
                "an empty axis has no least or greatest element");
  const Buffer peak = reduce(graph, x, extreme, {axis}, true);
  const Buffer position = graph.reduce(peak->shape, last ? Reducer::Max : Reducer::Min, {extent},
                                       [&](const Exprs& at, const Exprs& step) {
                                         const Expr value = x[with_items(at, {axis}, step)];
                                         return select(eq(value, peak[at]) | ne(value, value),
                                                       step[0], last ? 0 : extent - 1);
                                       });
  return finish(graph, position, {axis}, keep_dims);
}

Buffer log_softmax(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  const Buffer wide = convert(graph, x, accumulator_type(x->type));
  const Buffer shifted =
      elementwise(graph, Op::Sub, {wide, reduce(graph, wide, Reducer::Max, axes, true)});
  // One peak's share of the sum is left out, so that the others are not lost when it dominates.
  const Buffer peaks = reduce(graph, shifted, Reducer::Sum, axes, true,
                              [](const Expr& v) { return cast(v.type(), eq(v, 0)); });
  const Buffer others = reduce(graph, shifted, Reducer::Sum, axes, true,
                               [](const Expr& v) { return select(eq(v, 0), 0, exponential(v)); });
  const Buffer total = elementwise(graph, {peaks, others}, [](const Exprs& v) {
    return make_op(Op::Log1p, {v[0] - 1.0 + v[1]});
  });
  return convert(graph, elementwise(graph, Op::Sub, {shifted, total}), x->type);
}

Buffer softmax_or_zeros(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  const Buffer peak =
      elementwise(graph, {reduce(graph, x, Reducer::Max, axes, true)},
                  [](const Exprs& v) { return select(eq(v[0], -INFINITY), 0, v[0]); });
  const Buffer weights =
      elementwise(graph, {x, peak}, [](const Exprs& v) { return exponential(v[0] - v[1]); });
  const Buffer scale =
      elementwise(graph, {reduce(graph, weights, Reducer::Sum, axes, true)},
                  [](const Exprs& v) { return select(eq(v[0], 0), 0, 1.0 / v[0]); });
  return elementwise(graph, Op::Mul, {weights, scale});
}

Buffer softmax(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  const Buffer wide = convert(graph, x, accumulator_type(x->type));
  const Buffer peak = reduce(graph, wide, Reducer::Max, axes, true);
  // Each step is rounded to the input's type.
  const auto rounded = [&](const Expr& v) { return cast(wide->type, cast(x->type, v)); };
  const Buffer weights = elementwise(graph, {wide, peak}, [&](const Exprs& v) {
    return rounded(make_op(Op::Exp, {rounded(v[0] - v[1])}));
  });
  const Buffer total = reduce(graph, weights, Reducer::Sum, axes, true);
  if (x->type != wide->type) {
    return elementwise(graph, {weights, total}, [&](const Exprs& v) {
      const Expr sum = rounded(v[1]);
      return cast(x->type, v[0] / select(lt(sum, v[1] * 2.0), sum, v[1]));  // Unless it overflows.
    });
  }
  const Buffer scale = elementwise(graph, {total}, [](const Exprs& v) { return 1.0 / v[0]; });
  return elementwise(graph, Op::Mul, {weights, scale});
}

}  // namespace tw
