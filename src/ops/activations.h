#pragma once

// Activation functions of one element. They take float32 or float64, unless they say otherwise.

#include "ir/expr.h"

namespace tw {

// These three take any type of number.
Expr relu(const Expr& x);
Expr leaky_relu(const Expr& x, const Expr& slope);
/// Zero within `threshold` of zero, and otherwise `bias` nearer to it. Integers give float64.
Expr shrink(const Expr& x, double threshold, double bias);

/// `x` where it is above `threshold`, and zero elsewhere.
Expr thresholded_relu(const Expr& x, double threshold);
/// Below zero: alpha (exp(x) - 1) and alpha (exp(x / alpha) - 1). SELU is ELU times `gamma`.
Expr elu(const Expr& x, double alpha);
Expr celu(const Expr& x, double alpha);
Expr selu(const Expr& x, double alpha, double gamma);
inline constexpr double kSeluAlpha = 1.6732632423543772;
inline constexpr double kSeluGamma = 1.0507009873554805;

/// A line, clamped from 0 to 1.
Expr hard_sigmoid(const Expr& x, double slope, double offset);
Expr hard_swish(const Expr& x);
/// x sigmoid(alpha x)
Expr swish(const Expr& x, double alpha);
/// The approximate one uses tanh in place of the error function.
Expr gelu(const Expr& x, bool approximate);
/// Its derivative.
Expr gelu_slope(const Expr& x, bool approximate);
Expr softplus(const Expr& x);
Expr softsign(const Expr& x);
Expr mish(const Expr& x);

}  // namespace tw
