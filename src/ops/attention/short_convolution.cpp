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

GatedConvolution::GatedConvolution(GraphBuilder& graph, const std::string& name,
                                   const Buffer& weights, int64_t ring_positions)
    : filter_(transpose(graph, weights, {1, 0})),
      ring_(graph.input(name + ".ring", kFloat32, {ring_positions, weights->shape[0]})) {}

MatrixRule GatedConvolution::apply(GraphBuilder& graph, const MatrixRule& parts,
                                   const Expr& position, const Expr& tokens) const {
  const Expr& width = ring_->shape[1];
  const auto slot = [ring = ring_](const Expr& at, const Expr& channel) {
    return ring[{at % ring->shape[0], channel}];
  };
  add_tasks(graph, {tokens}, [&](StageGroup& stages, const Exprs& task) {
    stages.store(
        {width}, [&](const Exprs& at) { return slot(position + task[0], at[0]); },
        [&](const Exprs& at) { return parts(task[0], at[0]) * parts(task[0], 2 * width + at[0]); });
  });
  return [=, filter = filter_](const Expr& token, const Expr& channel) {
    const int64_t taps = filter->shape[0].as_int().value();
    Expr sum = make_const(kFloat32, 0);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Expr from = position + token + (tap + 1 - taps);
      sum =
          multiply_add(select(le(0, from), slot(from, channel), 0.0), filter[{tap, channel}], sum);
    }
    return parts(token, width + channel) * sum;
  };
}

}  // namespace tw
