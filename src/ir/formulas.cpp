#include "ir/formulas.h"

#include <cmath>
#include <numbers>

#include "ir/math_builder.h"
#include "support/narrow_floats.h"

namespace tw {
namespace {

constexpr double kLargestExpandedPower = 8;
/// Beside the square of a larger number, 1 is lost even in float64.
constexpr double kHuge = 0x1p28;

Expr repeated_product(const Expr& base, int count) {
  if (count <= 1) return count == 1 ? base : make_const(base.type(), 1);
  const Expr half = repeated_product(base, count / 2);
  return count % 2 == 0 ? half * half : half * half * base;
}

}  // namespace

Expr sign_of(const Expr& x) {
  return select(lt(0, x), make_const(x.type(), 1), select(lt(x, 0), make_const(x.type(), -1), x));
}

Expr error_function(const Expr& x) {
  return cast(x.type(), make_op(Op::Erf, {cast(real_type(x.type()), x)}));
}

Expr quotient(const Expr& x, const Expr& y) {
  return make_op(x.type().is_float() ? Op::Div : Op::TruncDiv, {x, y});
}

Expr truncated_remainder(const Expr& x, const Expr& y) {
  return make_op(x.type().is_float() ? Op::Fmod : Op::TruncMod, {x, y});
}

Expr floor_remainder(const Expr& x, const Expr& y) {
  if (!x.type().is_float()) return make_op(Op::FloorMod, {x, y});
  const Expr rest = make_op(Op::Fmod, {x, y});
  return select(eq(rest, 0), math::with_sign_of(y, make_const(x.type(), 0)),
                select(ne(lt(rest, 0), lt(y, 0)), rest + y, rest));
}

Expr cast_saturating(DType type, const Expr& x) {
  const FloatFormat& format = format_of(type);
  const double largest = format.decode(format.largest);
  return cast(type, clamp(cast(kFloat32, x), -largest, largest));
}

Expr is_infinite(const Expr& x, bool positive, bool negative) {
  return (Expr(positive) & eq(x, INFINITY)) | (Expr(negative) & eq(x, -INFINITY));
}

Expr power(const Expr& base, const Expr& exponent) {
  const bool is_known = exponent.op() == Op::Const;
  const double value = is_known ? exponent->scalar().real() : NAN;
  if (std::abs(value) <= kLargestExpandedPower && value == std::floor(value))
    return repeated_product(value < 0 ? 1.0 / base : base, static_cast<int>(std::abs(value)));
  if (std::abs(value) == 0.5) {
    const Expr half = absolute(select(eq(base, -INFINITY), base, square_root(base)));
    return value < 0 ? 1.0 / half : half;
  }
  const bool fits = exponent.type().is_float() && exponent.type().bits <= base.type().bits;
  const DType type = fits ? base.type() : kFloat64;
  return cast(base.type(), make_op(Op::Pow, {cast(type, base), cast(type, exponent)}));
}

Expr magnitude_power(const Expr& x, int64_t p) { return power(p % 2 == 0 ? x : absolute(x), p); }

Expr root(const Expr& x, int64_t p) { return power(x, 1 / static_cast<double>(p)); }

Expr binary_logarithm(const Expr& x) {
  const Expr rough = logarithm(x) * std::numbers::log2e;
  const Expr bits = reinterpret({TypeKind::Int, x.type().bits}, x);
  const int64_t fraction = (int64_t{1} << (x.type() == kFloat64 ? 52 : 23)) - 1;
  return select(eq(bits & fraction, 0), round_to_even(rough), rough);
}

Expr tangent(const Expr& x) { return make_op(Op::Sin, {x}) / make_op(Op::Cos, {x}); }

Expr arcsine(const Expr& x) {
  return make_op(Op::Atan, {x / square_root(multiply_add(-x, x, 1.0))});
}

Expr arccosine(const Expr& x) {
  return make_op(Op::Atan, {square_root((1.0 - x) / (1.0 + x))}) * 2.0;
}

Expr copy_sign(const Expr& x, const Expr& y) { return math::with_sign_of(y, absolute(x)); }

Expr angle_of(const Expr& y, const Expr& x) {
  const Expr rise = absolute(y);
  const Expr run = absolute(x);
  // Two zeros, or two infinities, have no quotient.
  const Expr slope = select(eq(rise, run), sign_of(rise), rise / run);
  const Expr acute = make_op(Op::Atan, {slope});
  const Expr points_left = lt(math::with_sign_of(x, make_const(x.type(), 1)), 0);
  return math::with_sign_of(y, select(points_left, std::numbers::pi - acute, acute));
}

Expr hypotenuse(const Expr& x, const Expr& y) {
  // The squares themselves could overflow or vanish.
  const Expr large = maximum(absolute(x), absolute(y));
  const Expr ratio = minimum(absolute(x), absolute(y)) / large;
  const Expr length = select(eq(large, 0), large, large * square_root(ratio * ratio + 1.0));
  return select(is_infinite(x, true, true) | is_infinite(y, true, true), INFINITY, length);
}

Expr hyperbolic_sine(const Expr& x) {
  const Expr a = absolute(x);
  const Expr rise = make_op(Op::Expm1, {a});
  return math::with_sign_of(
      x, select(lt(a, 40.0), (rise + rise / (rise + 1.0)) * 0.5, hyperbolic_cosine(x)));
}

Expr hyperbolic_cosine(const Expr& x) {
  // exp(x) alone would overflow too early.
  const Expr a = absolute(x);
  const Expr is_small = lt(a, 40.0);
  const Expr e = exponential(select(is_small, a, a * 0.5));
  return select(is_small, e * 0.5 + 0.5 / e, e * 0.5 * e);
}

Expr inverse_hyperbolic_sine(const Expr& x) {
  const Expr a = absolute(x);
  const Expr near = log_one_plus(a + a * a / (square_root(multiply_add(a, a, 1.0)) + 1.0));
  return math::with_sign_of(x, select(lt(a, kHuge), near, logarithm(a) + std::numbers::ln2));
}

Expr inverse_hyperbolic_cosine(const Expr& x) {
  const Expr near = log_one_plus(x - 1.0 + square_root(multiply_add(x, x, -1.0)));
  return select(lt(x, 1.0), NAN, select(lt(x, kHuge), near, logarithm(x) + std::numbers::ln2));
}

Expr inverse_hyperbolic_tangent(const Expr& x) {
  const Expr a = absolute(x);
  return math::with_sign_of(x, log_one_plus(a * 2.0 / (1.0 - a)) * 0.5);
}

}  // namespace tw
