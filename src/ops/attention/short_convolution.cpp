#include "ops/attention/short_convolution.h"

#include "ops/attention/gates.h"
#include "ops/attention/linear_attention.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {

Convolved causal_convolution(GraphBuilder& graph, const Buffer& x, const CausalFilter& filter,
                             const Buffer& past) {
  const Buffer& weights = filter.weights;
  const Expr history = graph.simplify((weights->shape[2] - 1) * filter.dilation);
  const Buffer whole = concatenate(
      graph, {state_or_zeros(graph, past, x->type, with_items(x->shape, {2}, {history})), x}, 2);
  const DType wide = accumulator_type(x->type);
  Buffer y = graph.reduce(
      x->shape, Reducer::Sum, {weights->shape[2]}, [&](const Exprs& at, const Exprs& tap) {
        return cast(wide, whole[{at[0], at[1], at[2] + tap[0] * filter.dilation}]) *
               cast(wide, weights[{at[1], 0, tap[0]}]);
      });
  if (filter.bias) y = along_axis(graph, Op::Add, y, filter.bias, 1);
  if (filter.applies_silu) y = elementwise(graph, {y}, [](const Exprs& v) { return silu(v[0]); });
  return {convert(graph, y, x->type), cut(graph, whole, {{2, x->shape[2], history}})};
}

}  // namespace tw
