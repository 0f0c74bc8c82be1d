#pragma once

// What the definitions of the math functions share. Only math*.cpp include this.

#include "ir/math.h"

namespace tw::math {

/// A number that is the unrounded sum of two floats.
struct Pair {
  Expr high;
  Expr low;
};

/// Collects the steps of one routine.
class Steps {
 public:
  /// Names a value, so that it is computed once however often it is used.
  Expr let(const Expr& value);
  /// These two lose nothing.
  Pair sum(const Expr& a, const Expr& b);
  Pair product(const Expr& a, const Expr& b);

  std::vector<std::pair<Var, Expr>> finish() && { return std::move(steps_); }

 private:
  std::vector<std::pair<Var, Expr>> steps_;
};

inline bool is_double(const Expr& x) { return x.type() == kFloat64; }
inline int fraction_bits(const Expr& x) { return x.type().bits == 64 ? 52 : 23; }
inline int exponent_bias(const Expr& x) { return x.type().bits == 64 ? 1023 : 127; }
/// Adding this leaves the nearest whole number in the low bits of a float like `x`.
inline double rounding_shift(const Expr& x) { return is_double(x) ? 0x1.8p52 : 0x1.8p23; }

inline Expr magnitude(const Expr& x) { return make_op(Op::Abs, {x}); }
inline Expr nearest_whole(const Expr& x) { return make_op(Op::Round, {x}); }
inline Expr bits_of(const Expr& x) { return reinterpret({TypeKind::Int, x.type().bits}, x); }
inline Expr float_of(const Expr& bits) {
  return reinterpret({TypeKind::Float, bits.type().bits}, bits);
}
inline Expr shift_left(const Expr& x, int by) { return make_adapted(Op::ShiftLeft, {x, by}); }
inline Expr shift_right(const Expr& x, int by) { return make_adapted(Op::ShiftRight, {x, by}); }
/// The power of two with this biased exponent. Bits above the sign's place are dropped.
inline Expr from_exponent(const Expr& biased) {
  return float_of(shift_left(biased, fraction_bits(biased)));
}
/// `positive`, with the sign of `x`.
Expr with_sign_of(const Expr& x, const Expr& positive);
/// Horner's rule, with the constant term first.
Expr polynomial(const Expr& x, const std::vector<double>& coefficients);
/// 1 / first!, sign / (first + step)!, sign^2 / (first + 2 step)! and so on.
std::vector<double> inverse_factorials(int first, int step, double sign, int count);
/// 1 / first, sign / (first + 2), sign^2 / (first + 4) and so on.
std::vector<double> inverse_odd_numbers(int first, double sign, int count);

// Each takes variables that are float32 or float64.

// math_exponential.cpp
Expr exp(Steps& steps, const Expr& x);
Expr expm1(Steps& steps, const Expr& x);
Expr log(Steps& steps, const Expr& x);
Expr log1p(Steps& steps, const Expr& x);
Expr sigmoid(Steps& steps, const Expr& x);
Expr tanh(Steps& steps, const Expr& x);
Expr erf(Steps& steps, const Expr& x);
Expr pow(Steps& steps, const Expr& x, const Expr& y);

// math_periodic.cpp
Expr sin(Steps& steps, const Expr& x);
Expr cos(Steps& steps, const Expr& x);
Expr atan(Steps& steps, const Expr& x);
Expr fmod(Steps& steps, const Expr& x, const Expr& y);

// math_formats.cpp. These convert between float32 and a narrow float.
Expr decode(Steps& steps, const Expr& x);
Expr encode(Steps& steps, const Expr& x, DType type);

// math_bytes.cpp. These take int32s.
Expr dot(Op op, const Expr& left, const Expr& right, Expr sum);
Expr join(const Exprs& parts);
Expr spread_bytes(const Expr& word);
Expr look_up_bytes(Steps& steps, const Expr& indices, const Exprs& table);

}  // namespace tw::math
