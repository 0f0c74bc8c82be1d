// The fused operators that ONNX Runtime's tools leave in files, but for attention. Each is taken
// apart again, since fusion is the compiler's work.

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/network.h"
#include "import/onnx/operators/quantization.h"
#include "ir/formulas.h"
#include "ops/activations.h"
#include "ops/attention/masks.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalization.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

Standardized normalized(NodeView& node, const Buffer& x, const Buffer& scale, const Buffer& shift) {
  require_rank(x, 1, SIZE_MAX, "the input");
  return layer_norm(node.graph, x, {x.rank() - 1}, {scale, shift}, node.real("epsilon", 1e-12));
}

Outputs skip_layer_norm(NodeView& node) {
  const Buffer sum =
      plus_input(node, elementwise(node.graph, Op::Add, {node.input(0), node.input(1)}), 4);
  const Standardized parts = normalized(node, sum, node.input(2), node.optional_input(3));
  return std::vector{parts.value, parts.mean, parts.inverse_deviation, sum};
}

Outputs skip_rms_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer sum = plus_input(node, plus_input(node, node.input(0), 1), 3);
  require_rank(sum, 1, SIZE_MAX, "the input");
  require_floats(sum);
  const auto [value, factors] =
      rms_norm(graph, sum, {sum.rank() - 1}, node.input(2), node.real("epsilon", 1e-12));
  const Buffer no_mean = full(graph, factors->shape, make_const(factors->type, 0));
  return std::vector{value, no_mean, factors, sum};
}

/// Each run of features that is as long as the gains has a norm of its own.
Outputs gated_rms_norm(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_floats(x);
  require_rank(node.input(1), 1, 1, "the scale");
  require_shape(graph, node.input(2), x->shape, "the gate");
  const Buffer runs = reshape(graph, convert(graph, x, kFloat32), {{}, node.input(1)->shape[0]});
  const Buffer gains = convert(graph, node.input(1), kFloat32);
  const Buffer normed = rms_norm(graph, runs, {1}, gains, node.real("epsilon", 1e-5)).value;
  const bool is_sigmoid = choice_of(node, "activation", {"silu", "swish", "sigmoid"}) == 2;
  return elementwise(graph, {reshape(graph, normed, x->shape), node.input(2)}, [&](const Exprs& v) {
    const Expr gate = cast(kFloat32, v[1]);
    return cast(x->type, v[0] * (is_sigmoid ? sigmoid(gate) : swish(gate, 1)));
  });
}

Outputs gated_add(NodeView& node) {
  return plus_input(node, elementwise(node.graph, Op::Mul, {node.input(1), node.input(2)}), 0);
}

Outputs recurrence_gates(NodeView& node) {
  const Buffer& x = node.input(0);
  require_floats(x);
  std::vector gates = {
      elementwise(node.graph, {x, node.input(1), node.input(2)}, [&](const Exprs& v) {
        const auto wide = [&](size_t of) { return cast(kFloat32, v[of]); };
        return cast(x->type, wide(2) * softplus(wide(0) + wide(1)));
      })};
  if (node.has_input(3)) {
    gates.push_back(elementwise_widened(node.graph, {node.input(3)},
                                        [](const Exprs& v) { return sigmoid(v[0]); }));
  }
  return gates;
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
  const Buffer lengths = unpadded_lengths(graph, node.optional_input(7), tokens->shape[0]);
  const Buffer scale = weights(5);
  return std::vector{normalized(node, sum, scale, node.has_input(6) ? weights(6) : Buffer()).value,
                     lengths, sum};
}

Outputs embed_layer_norm(NodeView& node) {
  node.ignore("mask_index_type");
  return embed(node, [&](size_t position) { return node.input(position); }, node.optional_input(8));
}

/// The five scales follow the mask, and then come the five zero points.
Outputs quantized_embed_layer_norm(NodeView& node) {
  const auto weights = [&](size_t position) {
    const auto [codes, by] = quantized_input(node, position, position + 6, position + 11);
    return dequantize(node.graph, codes, by, by.scale->type);
  };
  return embed(node, weights, {});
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

/// Applies the operator that the attribute 'activation' names. `numbers` are its own attributes.
Buffer activated(NodeView& node, const Buffer& y, const std::vector<double>& numbers) {
  const std::string name = node.text("activation", "");
  const auto number = [&](size_t at) {
    if (at >= numbers.size()) fail("the activation {} needs {} parameters", name, at + 1);
    return numbers[at];
  };
  const std::map<std::string, Unary> curves = {
      {"", [](const Expr& x) { return x; }},
      {"Clip", [&](const Expr& x) { return clamp(x, number(0), number(1)); }},
      {"Elu", [&](const Expr& x) { return elu(x, number(0)); }},
      {"HardSigmoid", [&](const Expr& x) { return hard_sigmoid(x, number(0), number(1)); }},
      {"HardSwish", hard_swish},
      {"LeakyRelu", [&](const Expr& x) { return leaky_relu(x, make_const(x.type(), number(0))); }},
      {"Relu", relu},
      {"Selu", [&](const Expr& x) { return selu(x, number(0), number(2)); }},
      {"Sigmoid", sigmoid},
      {"Softplus", softplus},
      {"Softsign", softsign},
      {"Tanh", hyperbolic_tangent},
      {"ThresholdedRelu", [&](const Expr& x) { return thresholded_relu(x, number(0)); }},
  };
  if (!curves.contains(name)) fail("the activation '{}' is not supported", name);
  require_floats(y);
  return elementwise_widened(node.graph, {y},
                             [&](const Exprs& v) { return curves.at(name)(v[0]); });
}

Outputs fused_conv(NodeView& node) {
  const std::vector<float> numbers = node.reals("activation_params", std::vector<float>());
  return activated(node, plus_input(node, convolution_of(node), 3),
                   {numbers.begin(), numbers.end()});
}

/// The optimiser copies only those attributes of the activation that its node had.
Outputs fused_gemm(NodeView& node) {
  const std::map<std::string, double> alphas = {
      {"HardSigmoid", 0.2}, {"LeakyRelu", 0.01}, {"Selu", kSeluAlpha}};
  const auto usual = alphas.find(node.text("activation", ""));
  return activated(node, gemm_of(node),
                   {node.real("activation_alpha", usual == alphas.end() ? 1 : usual->second),
                    node.real("activation_beta", 0.5), node.real("activation_gamma", kSeluGamma)});
}

Outputs product_with_gelu(NodeView& node) {
  const Buffer y = plus_input(node, matmul(node.graph, node.input(0), node.input(1)), 2);
  require_floats(y);
  return elementwise_widened(node.graph, {y}, [](const Exprs& v) { return gelu(v[0], true); });
}

}  // namespace

OperatorTable microsoft_operators() {
  const NodeImporter exact_gelu =
      activation([](NodeView&, const Expr& x) { return gelu(x, false); });
  return {
      {"com.microsoft::BiasGelu", exact_gelu},
      {"com.microsoft::EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft::FastGelu",
       activation([](NodeView&, const Expr& x) { return gelu(x, true); })},
      {"com.microsoft::FusedConv", fused_conv},
      {"com.microsoft::FusedGemm", fused_gemm},
      {"com.microsoft::FusedMatMul", fused_matmul},
      {"com.microsoft::GatedAdd", gated_add},
      {"com.microsoft::GatedRMSNorm", gated_rms_norm},
      {"com.microsoft::Gelu", exact_gelu},
      {"com.microsoft::GemmFastGelu", product_with_gelu},
      {"com.microsoft::LinearAttentionGate", recurrence_gates},
      {"com.microsoft::QEmbedLayerNormalization", quantized_embed_layer_norm},
      {"com.microsoft::QuickGelu", activation([](NodeView& node, const Expr& x) {
         return x * sigmoid(x * node.real("alpha", 1.702));
       })},
      {"com.microsoft::SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft::SkipSimplifiedLayerNormalization", skip_rms_norm},
      {"com.microsoft::TransposeMatMul", fused_matmul},
  };
}

}  // namespace tw::onnx
