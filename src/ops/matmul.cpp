#include "ops/matmul.h"

#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {

Buffer matmul(GraphBuilder& graph, const Buffer& a, const Buffer& b) {
  require_same_type({a, b});
  require_rank(a, 1, SIZE_MAX, "the first input");
  require_rank(b, 1, SIZE_MAX, "the second input");
  if (a.rank() == 1 || b.rank() == 1) {
    const bool first = a.rank() == 1;
    const Buffer full = first ? matmul(graph, reshape(graph, a, {1, a->shape[0]}), b)
                              : matmul(graph, a, reshape(graph, b, {b->shape[0], 1}));
    return reshape(graph, full, drop(full->shape, {full.rank() - (first && b.rank() > 1 ? 2 : 1)}));
  }
  const Exprs a_batch = slice(a->shape, 0, a.rank() - 2);
  const Exprs b_batch = slice(b->shape, 0, b.rank() - 2);
  const Exprs batch = broadcast_shapes(graph, {a_batch, b_batch});
  const Expr depth =
      graph.unify(a->shape.back(), b->shape[b.rank() - 2], "the inner extents of the matrices");
  const DType wide = accumulator_type(a->type);
  const Buffer left = convert(graph, a, wide);
  const Buffer right = convert(graph, b, wide);
  const Buffer total = graph.reduce(
      concat(batch, {a->shape[a.rank() - 2], b->shape.back()}), Reducer::Sum, {depth},
      [&](const Exprs& at, const Exprs& k) {
        const Exprs outer = slice(at, 0, batch.size());
        return left[concat(broadcast_index(a_batch, batch, outer), {at[batch.size()], k[0]})] *
               right[concat(broadcast_index(b_batch, batch, outer), {k[0], at.back()})];
      });
  return convert(graph, total, a->type);
}

Buffer gemm(GraphBuilder& graph, const Buffer& a, const Buffer& b, const Buffer& c,
            const GemmOptions& how) {
  require_same_type({a, b, c ? c : b});
  const DType wide = accumulator_type(a->type);
  const auto operand = [&](const Buffer& x, bool transposes) {
    return convert(graph, transposes ? transpose_matrices(graph, x) : x, wide);
  };
  const double beta = c ? how.beta : 0;
  const bool is_plain = how.alpha == 1 && (beta == 0 || beta == 1);
  const auto scaled = [&](const Buffer& given, double factor) {
    const Buffer x = convert(graph, given, is_plain ? wide : real_type(a->type));
    return factor == 1 ? x : elementwise(graph, {x}, [&](const Exprs& v) { return v[0] * factor; });
  };
  const Buffer left = operand(a, how.transposes_a);
  Buffer y = scaled(matmul(graph, left, operand(b, how.transposes_b)), how.alpha);
  if (c) require_broadcast_to(graph, c, y->shape, "the addend");
  if (beta != 0) y = elementwise(graph, Op::Add, {y, scaled(c, beta)});
  return convert(graph, y, a->type);
}

Buffer grouped_matmul(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                      const Buffer& groups, const Buffer& bias, bool is_transposed) {
  require_same_type({x, weights});
  require_rank(weights, 3, 3, "the weights");
  require_rank(groups, 2, 2, "the group indices");
  const Buffer matrices = is_transposed ? transpose_matrices(graph, weights) : weights;
  const Buffer chosen = checked_indices(graph, groups, matrices->shape[0]);
  require_shape(graph, x, {chosen->shape[0], matrices->shape[1]}, "the input");
  const DType wide = accumulator_type(x->type);
  Buffer y = graph.reduce(concat(chosen->shape, {matrices->shape[2]}), Reducer::Sum, {x->shape[1]},
                          [&](const Exprs& at, const Exprs& k) {
                            return cast(wide, x[{at[0], k[0]}]) *
                                   cast(wide, matrices[{chosen[{at[0], at[1]}], k[0], at[2]}]);
                          });
  if (bias) {
    require_shape(graph, bias, drop(matrices->shape, {1}), "the bias");
    y = graph.compute(y->shape, [&](const Exprs& at) {
      return y[at] + cast(wide, bias[{chosen[{at[0], at[1]}], at[2]}]);
    });
  }
  return convert(graph, y, x->type);
}

}  // namespace tw
