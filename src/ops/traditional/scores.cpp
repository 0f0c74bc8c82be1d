#include "ops/traditional/scores.h"

#include <numbers>

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/reductions.h"

namespace tw {
namespace {

Expr probit(const Expr& probability) {
  constexpr double kWinitzki = 0.147;
  const Expr x = probability * 2.0 - 1.0;
  const Expr log = logarithm((1.0 - x) * (1.0 + x));
  const Expr middle = log * 0.5 + 2 / (std::numbers::pi * kWinitzki);
  const Expr square = square_root(middle * middle - log / kWinitzki) - middle;
  return copy_sign(square_root(maximum(square, 0.0)), x) * std::numbers::sqrt2;
}

Buffer softmax_of_nonzero(GraphBuilder& graph, const Buffer& scores) {
  constexpr double kLargestZero = 1e-7;
  const Expr zero = make_const(scores->type, 0);
  const Buffer peaks = reduce(graph, scores, Reducer::Max, {1}, true);
  const Buffer weights = elementwise(graph, {scores, peaks}, [&](const Exprs& v) {
    return select(le(absolute(v[0]), kLargestZero), zero, exponential(v[0] - v[1]));
  });
  return normalize_rows(graph, weights, RowNorm::L1);
}

}  // namespace

Buffer apply_link(GraphBuilder& graph, const Buffer& scores, Link link) {
  switch (link) {
    case Link::Softmax: return softmax(graph, scores, {1});
    case Link::Logistic: return elementwise(graph, Op::Sigmoid, {scores});
    case Link::SoftmaxOfNonzero: return softmax_of_nonzero(graph, scores);
    case Link::Probit:
      return elementwise(graph, {scores}, [](const Exprs& v) { return probit(v[0]); });
    default: return scores;
  }
}

Buffer for_both_classes(GraphBuilder& graph, const Buffer& second, bool is_probability) {
  return graph.compute({second->shape[0], 2}, [&](const Exprs& at) {
    const Expr score = second[{at[0], 0}];
    return select(lt(at[1], 1), is_probability ? 1.0 - score : -score, score);
  });
}

Buffer best_label(GraphBuilder& graph, const Buffer& scores, const Buffer& labels) {
  graph.unify(scores->shape[1], labels->shape[0], "the numbers of scores and of labels");
  const Buffer best = position_of(graph, scores, Reducer::Max, 1, false, false);
  return graph.compute(best->shape, [&](const Exprs& at) { return labels[{best[at]}]; });
}

Buffer normalize_rows(GraphBuilder& graph, const Buffer& x, RowNorm kind) {
  const Axes last = {x.rank() - 1};
  const Buffer sizes = kind == RowNorm::Max
                           ? reduce(graph, x, Reducer::Max, last, true)
                           : norm(graph, x, kind == RowNorm::L1 ? 1 : 2, last, true);
  return elementwise(graph, {x, sizes},
                     [](const Exprs& v) { return select(eq(v[1], 0), v[0], v[0] / v[1]); });
}

}  // namespace tw
