#include "ops/creation.h"

#include "ops/reductions.h"

namespace tw {
namespace {

/// (limit - start) / step, rounded up. The distance may need all 64 bits.
Expr whole_steps(const Expr& start, const Expr& limit, const Expr& step) {
  const auto is_modest = [](const Expr& e) { return Analyzer().fits(Polynomial::of(e)); };
  if (is_modest(start) && is_modest(limit)) return -((start - limit) / step);
  const Expr rises = lt(0, step);
  const Expr distance = cast(kUInt64, select(rises, limit - start, start - limit));
  const Expr count = (distance - 1) / cast(kUInt64, make_op(Op::Abs, {step})) + 1;
  return select(select(rises, lt(start, limit), lt(limit, start)),
                cast(kIndex, minimum(count, INT64_MAX)), 0);
}

}  // namespace

Buffer full(GraphBuilder& graph, const Exprs& shape, const Expr& value) {
  return graph.compute(shape, [&](const Exprs&) { return value; });
}

Buffer arange(GraphBuilder& graph, DType type, const Expr& start, const Expr& limit,
              const Expr& step) {
  const DType wide = accumulator_type(type);
  const Expr first = cast(wide, start);
  const Expr end = cast(wide, limit);
  const Expr stride = cast(wide, step);
  graph.require(ne(stride, 0), "the step is zero");
  // ONNX's shape inference divides in float64, so that 0 to 0.3 by 0.1 has four float32 elements.
  const Expr steps =
      wide.is_float() ? make_op(Op::Ceil, {cast(kFloat64, end - first) / cast(kFloat64, stride)})
                      : whole_steps(cast(kIndex, first), cast(kIndex, end), cast(kIndex, stride));
  const Expr count = graph.simplify(cast(kIndex, steps));
  return graph.compute(
      {maximum(count->has_data ? graph.read_size(count) : count, 0)},
      [&](const Exprs& at) { return cast(type, first + cast(wide, at[0]) * stride); });
}

Buffer eye(GraphBuilder& graph, DType type, const Exprs& shape, int64_t diagonal) {
  const int64_t offset = std::clamp(diagonal, -kLargestExtent, kLargestExtent);
  return graph.compute(shape,
                       [&](const Exprs& at) { return cast(type, eq(at[1] - at[0], offset)); });
}

Buffer one_hot(GraphBuilder& graph, const Buffer& indices, const OneHot& how) {
  return graph.compute(insert_at(indices->shape, how.axis, how.depth), [&](const Exprs& at) {
    const Expr index = cast(kIndex, indices[drop(at, {how.axis})]);
    const Expr from_end = how.wraps ? eq(index, at[how.axis] - how.depth) : false;
    return select(eq(index, at[how.axis]) | from_end, how.on, how.off);
  });
}

}  // namespace tw
