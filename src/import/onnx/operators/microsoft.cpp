// The fused operators that ONNX Runtime's optimiser leaves in BERT files. Each is taken apart
// again, since fusion is the compiler's work.

#include "import/onnx/operator.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/attention/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"

namespace tw::onnx {
namespace {

/// `x` plus the input at `position`, if there is one.
Buffer plus_input(NodeView& node, const Buffer& x, size_t position) {
  return node.has_input(position) ? elementwise(node.graph, Op::Add, {x, node.input(position)}) : x;
}

/// Layer normalisation, with the scale at `position` and the shift after it.
Standardized normalized(NodeView& node, const Buffer& x, size_t position) {
  require_rank(x, 1, SIZE_MAX, "the input");
  const Buffer shift = node.has_input(position + 1) ? node.input(position + 1) : Buffer();
  return layer_norm(node.graph, x, {x.rank() - 1}, {node.input(position), shift},
                    node.real("epsilon", 1e-12));
}

Outputs skip_layer_norm(NodeView& node) {
  const Buffer sum =
      plus_input(node, elementwise(node.graph, Op::Add, {node.input(0), node.input(1)}), 4);
  const Standardized parts = normalized(node, sum, 2);
  return std::vector{parts.value, parts.mean, parts.inverse_deviation, sum};
}

Outputs embed_layer_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("mask_index_type");
  const Buffer& tokens = node.input(0);
  require_rank(tokens, 2, 2, "the tokens");
  const auto look_up = [&](size_t table, const Buffer& ids) {
    require_rank(node.input(table), 2, 2, "each embedding table");
    return gather(graph, node.input(table), ids, 0);
  };
  const Buffer positions =
      node.has_input(8) ? node.input(8)
                        : graph.compute({tokens->shape[1]}, [](const Exprs& at) { return at[0]; });
  const Buffer words = look_up(2, tokens);
  Buffer sum = elementwise(graph, Op::Add, {words, look_up(3, positions)});
  if (node.has_input(1)) sum = elementwise(graph, Op::Add, {sum, look_up(4, node.input(1))});
  const Buffer lengths =
      unpadded_lengths(graph, node.has_input(7) ? node.input(7) : Buffer(), tokens->shape[0]);
  return std::vector{normalized(node, sum, 5).value, lengths, sum};
}

Outputs self_attention(NodeView& node) {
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
  const Buffer projected = plus_input(node, matmul(graph, node.input(0), matrix), 2);

  std::vector<Buffer> parts;
  Expr first = 0;
  for (const Expr& width : widths) {
    parts.push_back(
        split_heads(graph, cut(graph, projected, {{2, first, width}}), node.integer("num_heads")));
    first = first + width;
  }
  Expr past = 0;
  if (node.has_input(4)) {
    const Buffer& cache = node.input(4);
    require_rank(cache, 5, 5, "the past state");
    graph.unify(cache->shape[0], 2, "the parts of the past state");
    past = cache->shape[3];
    for (const size_t part : {1U, 2U})
      parts[part] = concatenate(graph, {keys_or_values(graph, cache, part - 1), parts[part]}, 2);
  }

  const double scale = node.real("scale", 0);
  Buffer scores = plus_input(
      node,
      attention_scores(graph, parts[0], parts[1], scale == 0 ? std::nullopt : std::optional(scale)),
      5);
  const PaddingMask padding{node.has_input(3) ? node.input(3) : Buffer(),
                            node.real("mask_filter_value", -10000)};
  const KeyWindow window = node.integer("unidirectional", 0) != 0 ? kCausal : KeyWindow();
  scores = mask_scores(graph, scores, padding, window, past);
  std::vector outputs = {
      merge_heads(graph, weigh_values(graph, softmax(graph, scores, {3}), parts[2]))};
  if (node.output_count() > 1 && widths[1] == widths[2])
    outputs.push_back(join_keys_and_values(graph, parts[1], parts[2]));
  return outputs;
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
      {"com.microsoft::QuickGelu", activation([](NodeView& node, const Expr& x) {
         return x * sigmoid(x * node.real("alpha", 1.702));
       })},
      {"com.microsoft::SkipLayerNormalization", skip_layer_norm},
  };
}

}  // namespace tw::onnx
