// Activation functions.

#include "import/onnx/operators/formulas.h"
#include "ops/activations.h"

namespace tw::onnx {
namespace {

using X = const Expr&;

/// A formula with the attribute `alpha`.
NodeImporter with_alpha(double fallback, const std::function<Expr(X, double)>& formula) {
  return [=](NodeView& node) {
    require_floats(node.input(0));
    return apply_unary(node, [&](X x) { return formula(x, node.real("alpha", fallback)); });
  };
}

Expr gelu_of(NodeView& node, X x) {
  return gelu(x, choice_of(node, "approximate", {"none", "tanh"}) == 1);
}

Outputs selu_of(NodeView& node) {
  const double alpha = node.real("alpha", kSeluAlpha);
  const double gamma = node.real("gamma", kSeluGamma);
  return apply_unary(node, [&](X x) { return selu(x, alpha, gamma); });
}

Outputs hard_sigmoid_of(NodeView& node) {
  require_floats(node.input(0));
  return apply_unary(
      node, [&](X x) { return hard_sigmoid(x, node.real("alpha", 0.2), node.real("beta", 0.5)); });
}

Outputs shrink_of(NodeView& node) {
  const double bias = node.real("bias", 0);
  const double threshold = node.real("lambd", 0.5);
  return apply_unary(node, [&](X x) { return shrink(x, threshold, bias); });
}

}  // namespace

OperatorTable activation_operators() {
  return {
      {"Celu", with_alpha(1, celu)},
      {"Elu", with_alpha(1, elu)},
      {"GeGLU",
       [](NodeView& node) {
         return apply_binary(node, [&](X gate, X x) { return gelu_of(node, gate) * x; });
       }},
      {"Gelu",
       [](NodeView& node) { return apply_unary(node, [&](X x) { return gelu_of(node, x); }); }},
      {"HardSigmoid", hard_sigmoid_of},
      {"HardSwish", with_floats(hard_swish)},
      {"LeakyRelu", with_alpha(0.01, leaky_relu)},
      {"Mish", unary(mish)},
      {"PRelu", binary(leaky_relu)},
      {"Relu", unary(relu)},
      {"Selu", selu_of},
      {"Shrink", shrink_of},
      {"Sigmoid", unary(Op::Sigmoid)},
      {"Softplus", unary(softplus)},
      {"Softsign", with_floats(softsign)},
      {"SwiGLU",
       [](NodeView& node) {
         return apply_binary(node,
                             [&](X gate, X x) { return swish(gate, node.real("alpha", 1)) * x; });
       }},
      {"Swish", with_alpha(1, swish)},
      {"ThresholdedRelu", with_alpha(1, thresholded_relu)},
  };
}

}  // namespace tw::onnx
