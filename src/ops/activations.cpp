#include "ops/activations.h"

#include <numbers>

#include "ir/formulas.h"

namespace tw {
namespace {

// (1 + tanh(u)) / 2 is sigmoid(2 u), which is cheaper and does not cancel. These give 2 u.
constexpr double kGeluLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = kGeluLinear * 0.044715;

Expr gelu_gate(const Expr& x) { return sigmoid(x * multiply_add(x * x, kGeluCubic, kGeluLinear)); }

}  // namespace

Expr relu(const Expr& x) { return maximum(x, 0); }

Expr leaky_relu(const Expr& x, const Expr& slope) { return select(lt(x, 0), x * slope, x); }

Expr shrink(const Expr& x, double threshold, double bias) {
  const Expr real = x.type().is_float() ? x : cast(kFloat64, x);
  return select(lt(real, -threshold), real + bias, select(lt(threshold, real), real - bias, 0));
}

Expr thresholded_relu(const Expr& x, double threshold) { return select(lt(threshold, x), x, 0); }

Expr elu(const Expr& x, double alpha) {
  return select(lt(x, 0), make_op(Op::Expm1, {x}) * alpha, x);
}

Expr celu(const Expr& x, double alpha) {
  return relu(x) + minimum(make_op(Op::Expm1, {x / alpha}) * alpha, 0);
}

Expr selu(const Expr& x, double alpha, double gamma) { return elu(x, alpha) * gamma; }

Expr hard_sigmoid(const Expr& x, double slope, double offset) {
  return clamp(x * slope + offset, 0, 1);
}

Expr hard_swish(const Expr& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Expr swish(const Expr& x, double alpha) { return x * sigmoid(x * alpha); }

Expr gelu(const Expr& x, bool approximate) {
  if (!approximate) return x * 0.5 * (make_op(Op::Erf, {x * (1 / std::numbers::sqrt2)}) + 1.0);
  return x * gelu_gate(x);
}

Expr gelu_slope(const Expr& x, bool approximate) {
  if (!approximate) {
    const Expr density = exponential(x * x * -0.5) * (kGeluLinear / 4);
    return multiply_add(x, density,
                        (make_op(Op::Erf, {x * (1 / std::numbers::sqrt2)}) + 1.0) * 0.5);
  }
  const Expr gate = gelu_gate(x);
  return gate *
         multiply_add(x * (1.0 - gate), multiply_add(x * x, 3 * kGeluCubic, kGeluLinear), 1.0);
}

Expr softplus(const Expr& x) { return maximum(x, 0) + log_one_plus(exponential(-absolute(x))); }

Expr softsign(const Expr& x) { return x / (absolute(x) + 1.0); }

Expr mish(const Expr& x) { return x * hyperbolic_tangent(softplus(x)); }

}  // namespace tw
