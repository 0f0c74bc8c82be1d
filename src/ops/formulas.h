#pragma once

// Functions of one element that are built from the math routines. They take float32 or float64.

#include "ir/expr.h"

namespace tw {

inline Expr absolute(const Expr& x) { return make_op(Op::Abs, {x}); }
inline Expr square_root(const Expr& x) { return make_op(Op::Sqrt, {x}); }
inline Expr exponential(const Expr& x) { return make_op(Op::Exp, {x}); }
inline Expr logarithm(const Expr& x) { return make_op(Op::Log, {x}); }
inline Expr sigmoid(const Expr& x) { return make_op(Op::Sigmoid, {x}); }
inline Expr round_down(const Expr& x) { return make_op(Op::Floor, {x}); }
inline Expr round_up(const Expr& x) { return make_op(Op::Ceil, {x}); }
inline Expr round_to_even(const Expr& x) { return make_op(Op::Round, {x}); }
/// Takes any type of number.
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return minimum(maximum(x, low), high);
}

Expr softplus(const Expr& x);
Expr gelu(const Expr& x, bool approximate);
/// `exponent` may have any type.
Expr power(const Expr& base, const Expr& exponent);
/// |x|^p and its inverse, for a positive p.
Expr magnitude_power(const Expr& x, int64_t p);
Expr root(const Expr& x, int64_t p);
/// The remainder with the sign of the divisor.
Expr floor_remainder(const Expr& x, const Expr& y);

Expr tangent(const Expr& x);
Expr arcsine(const Expr& x);
Expr arccosine(const Expr& x);
Expr hyperbolic_sine(const Expr& x);
Expr hyperbolic_cosine(const Expr& x);
Expr inverse_hyperbolic_sine(const Expr& x);
Expr inverse_hyperbolic_cosine(const Expr& x);
Expr inverse_hyperbolic_tangent(const Expr& x);

}  // namespace tw
