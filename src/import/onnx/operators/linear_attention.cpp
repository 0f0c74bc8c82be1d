// The layers of models that carry a state of fixed size in place of a growing cache.

#include "ops/attention/linear_attention.h"

#include "import/onnx/operators/formulas.h"
#include "ops/attention/attention.h"
#include "ops/attention/short_convolution.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

Outputs convolution_with_state(NodeView& node) {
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
  const Buffer bias = node.optional_input(2);
  const auto [result, state] = causal_convolution(
      graph, x, {weights, bias, dilation, activation != "none"}, node.optional_input(3));
  return std::vector{result, state};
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

Outputs attention_with_state(NodeView& node) {
  node.ignore("chunk_size");
  const DeltaRule rule = recurrence_of(node);
  LinearAttentionOptions options{.type = node.input(0)->type,
                                 .keeps_states = node.output_count() > 2};
  if (const double scale = node.real("scale", 0); scale != 0) options.scale = scale;
  const auto [result, state, states] =
      linear_attention(node.graph, rule, node.optional_input(3), options);
  return states ? std::vector{result, state, states} : std::vector{result, state};
}

}  // namespace

OperatorTable linear_attention_operators() {
  return {{"CausalConvWithState", convolution_with_state},
          {"LinearAttention", attention_with_state},
          {"com.microsoft::CausalConvWithState",
           [](NodeView& node) {
             if (node.integer("ndim", 1) != 1) fail("only an 'ndim' of 1 is supported");
             require_unset(node, {"state_window", "channels_last"});
             return convolution_with_state(node);
           }},
          {"com.microsoft::LinearAttention", [](NodeView& node) {
             require_unset(node, {"state_window"});
             return attention_with_state(node);
           }}};
}

}  // namespace tw::onnx
