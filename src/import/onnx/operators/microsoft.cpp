// The fused operators that ONNX Runtime's optimiser leaves in BERT files. Each is taken apart
// again, since fusion is the compiler's work.

#include "import/onnx/operators/quantization.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/attention/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

/// `x` plus the input at `position`, if there is one.
Buffer plus_input(NodeView& node, const Buffer& x, size_t position) {
  return node.has_input(position) ? elementwise(node.graph, Op::Add, {x, node.input(position)}) : x;
}

Standardized normalized(NodeView& node, const Buffer& x, const Buffer& scale, const Buffer& shift) {
  require_rank(x, 1, SIZE_MAX, "the input");
  return layer_norm(node.graph, x, {x.rank() - 1}, {scale, shift}, node.real("epsilon", 1e-12));
}

Outputs skip_layer_norm(NodeView& node) {
  const Buffer sum =
      plus_input(node, elementwise(node.graph, Op::Add, {node.input(0), node.input(1)}), 4);
  const Standardized parts = normalized(node, sum, node.input(2), optional_input(node, 3));
  return std::vector{parts.value, parts.mean, parts.inverse_deviation, sum};
}

/// `weights` gives the inputs from 2 to 6 as floats. `positions` may be null.
Outputs embed(NodeView& node, const std::function<Buffer(size_t)>& weights, Buffer positions) {
  GraphBuilder& graph = node.graph;
  const Buffer& tokens = node.input(0);
  require_rank(tokens, 2, 2, "the tokens");
  const auto look_up = [&](size_t table, const Buffer& ids) {
    require_rank(node.input(table), 2, 2, "each embedding table");
    return gather(graph, weights(table), ids, 0);
  };
  if (!positions)
    positions = graph.compute({tokens->shape[1]}, [](const Exprs& at) { return at[0]; });
  const Buffer words = look_up(2, tokens);
  Buffer sum = elementwise(graph, Op::Add, {words, look_up(3, positions)});
  if (node.has_input(1)) sum = elementwise(graph, Op::Add, {sum, look_up(4, node.input(1))});
  const Buffer lengths = unpadded_lengths(graph, optional_input(node, 7), tokens->shape[0]);
  const Buffer scale = weights(5);
  return std::vector{normalized(node, sum, scale, node.has_input(6) ? weights(6) : Buffer()).value,
                     lengths, sum};
}

Outputs embed_layer_norm(NodeView& node) {
  node.ignore("mask_index_type");
  return embed(
      node, [&](size_t position) { return node.input(position); }, optional_input(node, 8));
}

/// The five scales follow the mask, and then come the five zero points.
Outputs quantized_embed_layer_norm(NodeView& node) {
  const auto weights = [&](size_t position) {
    const auto [codes, by] = quantized_input(node, position, position + 6, position + 11);
    return dequantize(node.graph, codes, by, by.scale->type);
  };
  return embed(node, weights, {});
}

/// Any but the first may be null.
struct AttentionInputs {
  /// The input times the weights, without the bias.
  Buffer product;
  Buffer mask;
  Buffer cache;
  Buffer score_bias;
};

Outputs attend(NodeView& node, const AttentionInputs& given) {
  GraphBuilder& graph = node.graph;
  for (const char* option : {"do_rotary", "past_present_share_buffer"}) {
    if (node.integer(option, 0) != 0) fail("'{}' is not supported", option);
  }
  const Buffer& matrix = node.input(1);
  require_rank(node.input(0), 3, 3, "the input");
  require_rank(matrix, 2, 2, "the weights");
  const Dims stated = node.integers("qkv_hidden_sizes", Dims());
  const Exprs widths = stated.empty() ? Exprs(3, graph.simplify(matrix->shape[1] / 3))
                                      : Exprs(stated.begin(), stated.end());
  if (widths.size() != 3 || std::ranges::any_of(stated, [](int64_t width) { return width < 1; }))
    fail("'qkv_hidden_sizes' must be three positive numbers, not {}", format_dims(stated));
  graph.unify(widths[0] + widths[1] + widths[2], matrix->shape[1],
              "the widths of the projections and of the weights");
  const Buffer projected = plus_input(node, given.product, 2);

  std::vector<Buffer> parts;
  Expr first = 0;
  for (const Expr& width : widths) {
    parts.push_back(
        split_heads(graph, cut(graph, projected, {{2, first, width}}), node.integer("num_heads")));
    first = first + width;
  }
  Expr past = 0;
  if (const Buffer& cache = given.cache) {
    require_rank(cache, 5, 5, "the past state");
    graph.unify(cache->shape[0], 2, "the parts of the past state");
    past = cache->shape[3];
    for (const size_t part : {1U, 2U})
      parts[part] = concatenate(graph, {keys_or_values(graph, cache, part - 1), parts[part]}, 2);
  }

  const double scale = node.real("scale", 0);
  Buffer scores =
      attention_scores(graph, parts[0], parts[1], scale == 0 ? std::nullopt : std::optional(scale));
  if (given.score_bias) scores = elementwise(graph, Op::Add, {scores, given.score_bias});
  const PaddingMask padding{given.mask, node.real("mask_filter_value", -10000)};
  const KeyWindow window = node.integer("unidirectional", 0) != 0 ? kCausal : KeyWindow();
  scores = mask_scores(graph, scores, padding, window, past);
  std::vector outputs = {
      merge_heads(graph, weigh_values(graph, softmax(graph, scores, {3}), parts[2]))};
  if (node.output_count() > 1 && widths[1] == widths[2])
    outputs.push_back(join_keys_and_values(graph, parts[1], parts[2]));
  return outputs;
}

Outputs self_attention(NodeView& node) {
  return attend(node, {matmul(node.graph, node.input(0), node.input(1)), optional_input(node, 3),
                       optional_input(node, 4), optional_input(node, 5)});
}

Outputs quantized_attention(NodeView& node) {
  const Buffer product =
      quantized_matmul(node.graph, quantized_input(node, 0, 3, 6), quantized_input(node, 1, 4, 7));
  return attend(node, {convert(node.graph, product, node.input(3)->type), optional_input(node, 5),
                       optional_input(node, 8)});
}

/// Adds the optional second input, and applies `curve`.
NodeImporter activation(const std::function<Expr(NodeView&, const Expr&)>& curve) {
  return [=](NodeView& node) {
    const DType type = node.input(0)->type;
    require_floats(node.input(0));
    return elementwise(node.graph, {plus_input(node, node.input(0), 1)}, [&](const Exprs& v) {
      return cast(type, curve(node, cast(accumulator_type(type), v[0])));
    });
  };
}

Outputs fused_matmul(NodeView& node) {
  const auto operand = [&](size_t position, const std::string& letter) {
    const Buffer& x = node.input(position);
    Axes order = axis_range(0, x.rank());
    const bool moves_batch = node.integer("transBatch" + letter, 0) != 0;
    const bool swaps = node.integer("trans" + letter, 0) != 0;
    if (x.rank() < 2) return x;
    if (moves_batch) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (swaps) std::swap(order.back(), order[x.rank() - 2]);
    return transpose(node.graph, x, order);
  };
  const Buffer a = operand(0, "A");
  const Buffer y = matmul(node.graph, a, operand(1, "B"));
  const double alpha = node.real("alpha", 1);
  return elementwise(node.graph, {y}, [&](const Exprs& v) { return v[0] * alpha; });
}

}  // namespace

OperatorTable microsoft_operators() {
  const NodeImporter exact_gelu =
      activation([](NodeView&, const Expr& x) { return gelu(x, false); });
  return {
      {"com.microsoft::Attention", self_attention},
      {"com.microsoft::BiasGelu", exact_gelu},
      {"com.microsoft::EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft::FastGelu",
       activation([](NodeView&, const Expr& x) { return gelu(x, true); })},
      {"com.microsoft::FusedMatMul", fused_matmul},
      {"com.microsoft::Gelu", exact_gelu},
      {"com.microsoft::QAttention", quantized_attention},
      {"com.microsoft::QEmbedLayerNormalization", quantized_embed_layer_norm},
      {"com.microsoft::QuickGelu", activation([](NodeView& node, const Expr& x) {
         return x * sigmoid(x * node.real("alpha", 1.702));
       })},
      {"com.microsoft::SkipLayerNormalization", skip_layer_norm},
  };
}

}  // namespace tw::onnx
