#include "ops/attention/linear_attention.h"

#include "ops/attention/attention.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Each head of `state`, which is (batch, heads, key features, value features), applied to the
/// vectors at position `now` of `probes`.
Buffer recall(GraphBuilder& graph, const Buffer& state, const Buffer& probes, const Expr& now) {
  const Expr group = probes->shape[1] / state->shape[1];
  return graph.reduce({state->shape[0], probes->shape[1], state->shape[3]}, Reducer::Sum,
                      {state->shape[2]}, [&](const Exprs& at, const Exprs& k) {
                        return probes[{at[0], at[1], now, k[0]}] *
                               state[{at[0], at[1] / group, k[0], at[2]}];
                      });
}

Buffer next_state(GraphBuilder& graph, const DeltaRule& r, Buffer state, const Expr& now) {
  if (r.decay) {
    state = graph.compute(state->shape, [&](const Exprs& at) {
      const Expr feature = r.decay->shape[3].as_int() == 1 ? 0 : at[2];
      return state[at] * make_op(Op::Exp, {r.decay[{at[0], at[1], now, feature}]});
    });
  }
  const Buffer known = r.rate ? recall(graph, state, r.keys, now) : Buffer();
  return graph.compute(state->shape, [&](const Exprs& at) {
    Expr value = r.values[{at[0], at[1], now, at[3]}];
    if (known) value = (value - known[drop(at, {2})]) * r.rate[{at[0], at[1], now, 0}];
    return multiply_add(r.keys[{at[0], at[1], now, at[2]}], value, state[at]);
  });
}

}  // namespace

Buffer state_or_zeros(GraphBuilder& graph, const Buffer& past, DType type, const Exprs& shape) {
  if (!past) return graph.compute(shape, [&](const Exprs&) { return make_const(type, 0); });
  require_shape(graph, past, shape, "the past state");
  return past;
}

LinearAttention linear_attention(GraphBuilder& graph, const DeltaRule& rule, const Buffer& past,
                                 const LinearAttentionOptions& options) {
  const Exprs& keys = rule.keys->shape;
  const Buffer first =
      state_or_zeros(graph, past, options.type, concat(drop(keys, {2}), {rule.values->shape[3]}));
  const Iteration last =
      graph.loop(keys[2], true, {convert(graph, first, kFloat32)},
                 [&](const Var& now, const std::vector<Buffer>& carried) {
                   const Buffer state = next_state(graph, rule, carried[0], now);
                   Iteration next{{state}, {recall(graph, state, rule.queries, now)}};
                   if (options.keeps_states) next.stacked.push_back(state);
                   return next;
                 });
  const Expr scale = options.scale ? make_const(kFloat32, *options.scale)
                                   : 1.0 / make_op(Op::Sqrt, {cast(kFloat32, keys[3])});
  const Buffer y = elementwise(graph, {transpose(graph, last.stacked[0], {1, 2, 0, 3})},
                               [&](const Exprs& v) { return v[0] * scale; });
  LinearAttention outcome{convert(graph, merge_heads(graph, y), options.type),
                          convert(graph, last.carried[0], first->type)};
  if (options.keeps_states)
    outcome.states =
        convert(graph, transpose(graph, last.stacked[1], {1, 0, 2, 3, 4}), first->type);
  return outcome;
}

}  // namespace tw
