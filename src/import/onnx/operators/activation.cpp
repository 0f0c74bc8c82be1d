// Activation functions.

#include "import/onnx/operators/formulas.h"
#include "ops/formulas.h"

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

Expr leaky(X x, X slope) { return select(lt(x, 0), x * slope, x); }
Expr elu(X x, double alpha) { return select(lt(x, 0), make_op(Op::Expm1, {x}) * alpha, x); }
Expr swish(X x, double alpha) { return x * sigmoid(x * alpha); }

Expr gelu_of(NodeView& node, X x) {
  return gelu(x, choice_of(node, "approximate", {"none", "tanh"}) == 1);
}

Outputs selu(NodeView& node) {
  const double alpha = node.real("alpha", 1.6732632423543772);
  const double gamma = node.real("gamma", 1.0507009873554805);
  return apply_unary(node, [&](X x) { return elu(x, alpha) * gamma; });
}

Outputs hard_sigmoid(NodeView& node) {
  require_floats(node.input(0));
  return apply_unary(
      node, [&](X x) { return clamp(x * node.real("alpha", 0.2) + node.real("beta", 0.5), 0, 1); });
}

Outputs shrink(NodeView& node) {
  const double bias = node.real("bias", 0);
  const double threshold = node.real("lambd", 0.5);
  return apply_unary(node, [&](X given) {
    const Expr x = given.type().is_float() ? given : cast(kFloat64, given);
    return select(lt(x, -threshold), x + bias, select(lt(threshold, x), x - bias, 0));
  });
}

}  // namespace

OperatorTable activation_operators() {
  return {
      {"Celu", with_alpha(1,
                          [](X x, double alpha) {
                            return maximum(x, 0) +
                                   minimum(make_op(Op::Expm1, {x / alpha}) * alpha, 0);
                          })},
      {"Elu", with_alpha(1, elu)},
      {"GeGLU",
       [](NodeView& node) {
         return apply_binary(node, [&](X gate, X x) { return gelu_of(node, gate) * x; });
       }},
      {"Gelu",
       [](NodeView& node) { return apply_unary(node, [&](X x) { return gelu_of(node, x); }); }},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", with_floats([](X x) { return x * clamp(x * (1.0 / 6) + 0.5, 0, 1); })},
      {"LeakyRelu", with_alpha(0.01, leaky)},
      {"Mish", unary([](X x) { return x * make_op(Op::Tanh, {softplus(x)}); })},
      {"PRelu", binary(leaky)},
      {"Relu", unary([](X x) { return maximum(x, 0); })},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", unary(Op::Sigmoid)},
      {"Softplus", unary(softplus)},
      {"Softsign", with_floats([](X x) { return x / (absolute(x) + 1.0); })},
      {"SwiGLU",
       [](NodeView& node) {
         return apply_binary(node,
                             [&](X gate, X x) { return swish(gate, node.real("alpha", 1)) * x; });
       }},
      {"Swish", with_alpha(1, swish)},
      {"ThresholdedRelu",
       with_alpha(1, [](X x, double alpha) { return select(lt(alpha, x), x, 0); })},
  };
}

}  // namespace tw::onnx
