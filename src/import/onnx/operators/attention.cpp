// The attention operators of ONNX itself.

#include "ops/attention/attention.h"

#include "import/onnx/scope.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

KeyMask key_mask_of(NodeView& node) {
  const auto reach = [&](const char* attribute) {
    const int64_t size = node.integer(attribute, -1);
    if (size < -1) fail("a window's size must be at least 0, or -1 for no limit");
    return size < 0 ? std::nullopt : std::optional(size);
  };
  KeyMask mask{.window = {reach("left_window_size"), reach("right_window_size")}};
  if (node.integer("is_causal", 0) != 0) mask.window.ahead = 0;
  if (node.has_input(3)) mask.given = node.input(3);
  if (node.has_input(4)) mask.past = node.input(4)->shape[2];
  if (node.has_input(6)) {
    if (node.has_input(4)) fail("'nonpad_kv_seqlen' cannot be used with past keys");
    mask.lengths = node.input(6);
    require_rank(mask.lengths, 1, 1, "'nonpad_kv_seqlen'");
  }
  return mask;
}

std::optional<double> scale_of(NodeView& node) {
  return node.has("scale") ? std::optional(node.real("scale")) : std::nullopt;
}

std::optional<DType> softmax_type(NodeView& node) {
  if (!node.has("softmax_precision")) return std::nullopt;
  const DType type = element_type(node.integer("softmax_precision"));
  if (!type.is_float()) fail("'softmax_precision' must be a float type, not {}", type.name());
  return type;
}

Outputs attention(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const bool is_merged = node.input(0).rank() == 3;
  const auto heads_of = [&](size_t position, const char* count) {
    const Buffer& x = node.input(position);
    if (is_merged) return split_heads(graph, x, node.integer(count));
    require_rank(x, 4, 4, "each of the queries, keys and values");
    if (node.has(count)) graph.unify(x->shape[1], node.integer(count), "the numbers of heads");
    return x;
  };
  if (node.has_input(4) != node.has_input(5)) fail("past keys and past values must come together");
  const auto with_past = [&](size_t position) {
    Buffer fresh = heads_of(position, "kv_num_heads");
    if (!node.has_input(4)) return fresh;
    require_rank(node.input(position + 3), 4, 4, "each of the past keys and values");
    return concatenate(graph, {node.input(position + 3), fresh}, 2);
  };
  const Buffer queries = heads_of(0, "q_num_heads");
  const Buffer keys = with_past(1);
  const Buffer values = with_past(2);
  const AttentionSteps steps = dot_product_attention(
      graph, queries, keys, values,
      {scale_of(node), node.real("softcap", 0), key_mask_of(node), softmax_type(node)});

  const std::vector shown = {steps.scores, steps.capped, steps.masked, steps.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(shown))
    fail("'qk_matmul_output_mode' must be from 0 to 3, not {}", mode);
  return std::vector{is_merged ? merge_heads(graph, steps.result) : steps.result, keys, values,
                     shown[static_cast<size_t>(mode)]};
}

/// Subgraphs may change the scores before the softmax, and the weights after it.
Values flex_attention(NodeView& node, const Values& /*inputs*/, const Scope& scope) {
  GraphBuilder& graph = node.graph;
  const auto modified = [&](const Buffer& x, const std::string& attribute) {
    if (!node.has(attribute)) return x;
    const Values results = scope.call(node.subgraph(attribute), {Value::of(x)}, node.place);
    if (results.size() != 1) fail("'{}' must have one output", attribute);
    require_same_type({x, results[0].tensor()});
    require_shape(graph, results[0].tensor(), x->shape,
                  fmt::format("the output of '{}'", attribute));
    return results[0].tensor();
  };
  const Buffer scores = attention_scores(graph, node.input(0), node.input(1), scale_of(node));
  const DType type = softmax_type(node).value_or(accumulator_type(scores->type));
  const Buffer weights = softmax(graph, modified(convert(graph, scores, type), "score_mod"), {3});
  const Buffer values = convert(graph, node.input(2), type);
  const Buffer y = weigh_values(graph, modified(weights, "prob_mod"), values);
  return {Value::of(convert(graph, y, node.input(2)->type))};
}

}  // namespace

OperatorTable attention_operators() { return {{"Attention", attention}}; }

StructureTable flex_attention_operators() {
  return {{"ai.onnx.preview::FlexAttention", flex_attention}};
}

}  // namespace tw::onnx
