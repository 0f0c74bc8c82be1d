// The layers of models that carry a state of fixed size in place of a growing cache.

#include "import/onnx/operator.h"
#include "ops/attention/attention.h"
#include "ops/elementwise.h"
#include "ops/formulas.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// The input at `position`, or else zeros.
Buffer past_state(NodeView& node, size_t position, const Exprs& shape) {
  if (!node.has_input(position)) {
    return node.graph.compute(shape,
                              [&](const Exprs&) { return make_const(node.input(0)->type, 0); });
  }
  require_shape(node.graph, node.input(position), shape, "the past state");
  return node.input(position);
}

Outputs causal_convolution(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Buffer& weights = node.input(1);
  require_rank(x, 3, 3, "the input");
  require_rank(weights, 3, 3, "the weights");
  require_shape(graph, weights, {x->shape[1], 1, weights->shape[2]}, "the weights");
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1 || dilation > INT32_MAX) fail("'dilation' cannot be {}", dilation);
  const std::string activation = node.text("activation", "none");
  if (!contains<std::string>({"none", "silu", "swish"}, activation))
    fail("'activation' must be none, silu or swish, not '{}'", activation);
  require_floats(x);

  const Expr history = graph.simplify((weights->shape[2] - 1) * dilation);
  const Buffer whole =
      concatenate(graph, {past_state(node, 3, with_items(x->shape, {2}, {history})), x}, 2);
  const DType wide = accumulator_type(x->type);
  Buffer y = graph.reduce(x->shape, Reducer::Sum, {weights->shape[2]},
                          [&](const Exprs& at, const Exprs& tap) {
                            return cast(wide, whole[{at[0], at[1], at[2] + tap[0] * dilation}]) *
                                   cast(wide, weights[{at[1], 0, tap[0]}]);
                          });
  if (node.has_input(2)) y = along_axis(graph, Op::Add, y, node.input(2), 1);
  if (activation != "none")
    y = elementwise(graph, {y}, [](const Exprs& v) { return v[0] * sigmoid(v[0]); });
  return std::vector{convert(graph, y, x->type), cut(graph, whole, {{2, x->shape[2], history}})};
}

/// In float32, as (batch, heads, positions, features). `decay` and `rate` may be absent.
struct DeltaRule {
  Buffer queries;
  Buffer keys;
  Buffer values;
  Buffer decay;
  Buffer rate;
};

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

DeltaRule recurrence_of(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const std::string rule = node.text("update_rule", "gated_delta");
  if (!contains<std::string>({"linear", "gated", "delta", "gated_delta"}, rule))
    fail("'update_rule' must be linear, gated, delta or gated_delta, not '{}'", rule);
  if (node.has_input(4) != rule.starts_with("gated") ||
      node.has_input(5) != rule.ends_with("delta"))
    fail("the gated rules alone need 'decay', and the delta rules alone 'beta', but it is {}",
         rule);
  const int64_t query_heads = node.integer("q_num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t stated = node.integer("v_num_heads", 0);
  const int64_t heads = stated == 0 ? key_heads : stated;
  if (key_heads < 1 || query_heads % key_heads != 0 || heads % key_heads != 0 ||
      (stated != 0 && query_heads != key_heads)) {
    fail("{} heads of queries, {} of keys and {} of values do not fit together", query_heads,
         key_heads, heads);
  }
  const auto operand = [&](size_t position, int64_t count) {
    const Buffer x = split_heads(graph, convert(graph, node.input(position), kFloat32), count);
    require_shape(graph, node.input(position),
                  concat(slice(node.input(0)->shape, 0, 2), {node.input(position)->shape[2]}),
                  fmt::format("input {}", position));
    return count < heads ? repeat_heads(graph, x, heads) : x;
  };
  DeltaRule r{operand(0, query_heads), operand(1, key_heads), operand(2, heads)};
  const Expr features =
      graph.unify(r.queries->shape[3], r.keys->shape[3], "the sizes of the heads");
  if (node.has_input(4)) {
    r.decay = operand(4, heads);
    if (r.decay->shape[3].as_int() != 1)
      graph.unify(r.decay->shape[3], features, "the sizes of the heads of 'decay' and of the keys");
  }
  if (node.has_input(5)) {
    require_rank(node.input(5), 3, 3, "'beta'");
    r.rate = operand(5, node.input(5)->shape[2].as_int() == 1 ? 1 : heads);
    graph.unify(r.rate->shape[3], 1, "the size of a head of 'beta' and one");
  }
  return r;
}

Outputs linear_attention(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("chunk_size");
  const DeltaRule r = recurrence_of(node);
  const Buffer past = past_state(node, 3, concat(drop(r.keys->shape, {2}), {r.values->shape[3]}));
  const bool keeps_states = node.output_count() > 2;
  const Iteration last =
      graph.loop(r.keys->shape[2], true, {convert(graph, past, kFloat32)},
                 [&](const Var& now, const std::vector<Buffer>& carried) {
                   const Buffer state = next_state(graph, r, carried[0], now);
                   Iteration next{{state}, {recall(graph, state, r.queries, now)}};
                   if (keeps_states) next.stacked.push_back(state);
                   return next;
                 });
  const double given = node.real("scale", 0);
  const Expr scale = given != 0 ? make_const(kFloat32, given)
                                : 1.0 / make_op(Op::Sqrt, {cast(kFloat32, r.keys->shape[3])});
  const Buffer y = elementwise(graph, {transpose(graph, last.stacked[0], {1, 2, 0, 3})},
                               [&](const Exprs& v) { return v[0] * scale; });
  std::vector outputs = {convert(graph, merge_heads(graph, y), node.input(0)->type),
                         convert(graph, last.carried[0], past->type)};
  if (keeps_states) {
    outputs.push_back(
        convert(graph, transpose(graph, last.stacked[1], {1, 0, 2, 3, 4}), past->type));
  }
  return outputs;
}

}  // namespace

OperatorTable linear_attention_operators() {
  return {{"CausalConvWithState", causal_convolution}, {"LinearAttention", linear_attention}};
}

}  // namespace tw::onnx
