#pragma once

// Functions of one element that are built from the math routines. They take float32 or float64,
// unless they say otherwise.

#include "ir/expr.h"

namespace tw {

/// The float type that holds every value of this type, or comes nearest to that.
inline DType real_type(DType type) {
  return type == kFloat32 || type.bits <= 16 ? kFloat32 : kFloat64;
}

inline Expr absolute(const Expr& x) { return make_op(Op::Abs, {x}); }
inline Expr square_root(const Expr& x) { return make_op(Op::Sqrt, {x}); }
inline Expr exponential(const Expr& x) { return make_op(Op::Exp, {x}); }
inline Expr logarithm(const Expr& x) { return make_op(Op::Log, {x}); }
inline Expr log_one_plus(const Expr& x) { return make_op(Op::Log1p, {x}); }
inline Expr hyperbolic_tangent(const Expr& x) { return make_op(Op::Tanh, {x}); }
inline Expr sigmoid(const Expr& x) { return make_op(Op::Sigmoid, {x}); }
inline Expr round_down(const Expr& x) { return make_op(Op::Floor, {x}); }
inline Expr round_up(const Expr& x) { return make_op(Op::Ceil, {x}); }
inline Expr round_to_even(const Expr& x) { return make_op(Op::Round, {x}); }

// These six take any type of number.
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) {
  return minimum(maximum(x, low), high);
}
/// -1, 0 or 1. A zero or a NaN stays as it is.
Expr sign_of(const Expr& x);
Expr error_function(const Expr& x);
/// Rounds towards zero on integers.
Expr quotient(const Expr& x, const Expr& y);
/// The remainder with the sign of the dividend, and that with the sign of the divisor.
Expr truncated_remainder(const Expr& x, const Expr& y);
Expr floor_remainder(const Expr& x, const Expr& y);

/// To a narrow float, whose largest finite number stands for all that lie beyond it.
Expr cast_saturating(DType type, const Expr& x);

/// Whether `x` is an infinity of one of the chosen signs.
Expr is_infinite(const Expr& x, bool positive, bool negative);
/// `exponent` may have any type.
Expr power(const Expr& base, const Expr& exponent);
/// |x|^p and its inverse, for a positive p.
Expr magnitude_power(const Expr& x, int64_t p);
Expr root(const Expr& x, int64_t p);

/// Exact for powers of two.
Expr binary_logarithm(const Expr& x);

Expr tangent(const Expr& x);
Expr arcsine(const Expr& x);
Expr arccosine(const Expr& x);
/// The angle of the point (x, y), with C's answers for zeros and infinities.
Expr angle_of(const Expr& y, const Expr& x);
Expr hypotenuse(const Expr& x, const Expr& y);
/// The magnitude of `x` with the sign of `y`.
Expr copy_sign(const Expr& x, const Expr& y);
Expr hyperbolic_sine(const Expr& x);
Expr hyperbolic_cosine(const Expr& x);
Expr inverse_hyperbolic_sine(const Expr& x);
Expr inverse_hyperbolic_cosine(const Expr& x);
Expr inverse_hyperbolic_tangent(const Expr& x);

}  // namespace tw
