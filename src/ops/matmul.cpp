#include "ops/matmul.h"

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

}  // namespace tw
