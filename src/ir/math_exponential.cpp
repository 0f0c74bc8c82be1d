// The exponential, the logarithm and what is built on them. Listed coefficients are minimax or
// Chebyshev fits on the intervals named beside them.

#include <cmath>
#include <numbers>

#include "ir/math_builder.h"

namespace tw::math {
namespace {

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
double ln2_high(const Expr& x) { return is_double(x) ? 0x1.62e42feep-1 : 0x1.62e4p-1; }
double ln2_low(const Expr& x) {
  return is_double(x) ? 0x1.a39ef35793c76p-33 : std::numbers::ln2 - ln2_high(x);
}

/// Beyond these, exp(x) rounds to infinity and to zero.
double overflows_at(const Expr& x) { return is_double(x) ? 710 : 89; }
double vanishes_at(const Expr& x) { return is_double(x) ? -746 : -104; }

/// x = n ln 2 + rest, where |rest| <= 0.347.
struct Reduced {
  /// Its low bits hold n, plus the bias that was asked for.
  Expr exponent;
  Expr rest;
};

Reduced reduce(Steps& steps, const Expr& value, int bias) {
  const Expr x = steps.let(value);
  const double shift = rounding_shift(x) + bias;
  const Expr shifted = steps.let(multiply_add(x, std::numbers::log2e, shift));
  const Expr n = steps.let(shifted - shift);
  return {bits_of(shifted),
          steps.let(multiply_add(n, -ln2_low(x), multiply_add(n, -ln2_high(x), x)))};
}

/// On [-0.347, 0.347].
Expr exp_near_zero(const Expr& r) {
  if (is_double(r)) return polynomial(r, inverse_factorials(0, 1, 1, 14));
  return polynomial(r,
                    {1.0, 1.0, 0.49999994, 0.166665211, 0.041668389, 0.0083687352, 0.00138145592});
}

/// exp(x + correction), where the correction is tiny or null.
Expr corrected_exp(Steps& steps, const Expr& x, const Expr& correction) {
  const auto [exponent, rest] = reduce(steps, minimum(x, overflows_at(x)), 2 * exponent_bias(x));
  const Expr mantissa = exp_near_zero(correction ? steps.let(rest + correction) : rest);
  // Scaling in two halves reaches subnormals and infinity with one rounding.
  const Expr half = steps.let(shift_right(exponent, 1));
  return select(lt(x, vanishes_at(x)), 0.0,
                mantissa * from_exponent(half) * from_exponent(exponent - half));
}

/// x = 2^n (1 + f), where f is in [-0.293, 0.415].
struct Split {
  Expr n;
  Expr f;
};

Split split(Steps& steps, const Expr& x) {
  const int places = fraction_bits(x);
  const Expr subnormal = steps.let(lt(x, std::ldexp(1, 1 - exponent_bias(x))));
  const Expr bits = steps.let(bits_of(select(subnormal, x * std::ldexp(1, places), x)));
  const Expr sqrt_half = bits_of(make_const(x.type(), std::numbers::sqrt2 / 2));
  const Expr exponent = steps.let(shift_right(bits - sqrt_half, places));
  return {steps.let(cast(x.type(), cast(kInt32, select(subnormal, exponent - places, exponent)))),
          steps.let(float_of(bits - shift_left(exponent, places)) - 1.0)};
}

/// log(x) + correction for a positive, finite x.
Expr finite_log(Steps& steps, const Expr& x, const Expr& correction) {
  const auto [n, f] = split(steps, x);
  const Expr small = correction ? multiply_add(n, ln2_low(x), correction) : n * ln2_low(x);
  if (!is_double(x)) {
    // (log(1 + f) - f) / f^2 on [-0.293, 0.415].
    const Expr tail = polynomial(f, {-0.5, 0.333333313, -0.250008225, 0.200012207, -0.166233271,
                                     0.142018825, -0.131606355, 0.127608553, -0.0763227195});
    return multiply_add(n, ln2_high(x), multiply_add(f * f, tail, small) + f);
  }
  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
  const Expr s = steps.let(f / (f + 2.0));
  const Expr square = steps.let(s * s);
  const Expr tail =
      multiply_add(square * 2.0, polynomial(square, inverse_odd_numbers(3, 1, 10)), -f);
  return multiply_add(n, ln2_high(x), multiply_add(s, tail, small) + f);
}

/// `finite`, unless x is zero, negative, infinite or NaN.
Expr with_edges_of_log(const Expr& x, const Expr& finite) {
  const Expr outside = select(eq(x, 0.0), make_const(x.type(), -INFINITY), NAN);
  return select(lt(0.0, x), select(eq(x, INFINITY), x, finite), outside);
}

/// The logarithm of a positive, finite float64, to about 65 bits.
Pair precise_log(Steps& steps, const Expr& x) {
  constexpr double kThirdLow = 0x1.5555555555555p-56;
  const auto [n, f] = split(steps, x);
  const Pair divisor = steps.sum(f, 2.0);
  const Expr s = steps.let(f / divisor.high);
  const Expr s_low = (multiply_add(-s, divisor.high, f) - s * divisor.low) / divisor.high;
  // atanh(s) = s + s^3 (1/3 + s^2/5 + ...), and its slope carries the low part of s.
  const Pair square = steps.product(s, s);
  const Pair cube = steps.product(square.high, s);
  const Pair series =
      steps.sum(1.0 / 3, square.high * polynomial(square.high, inverse_odd_numbers(5, 1, 11)));
  const Pair tail = steps.product(cube.high, series.high);
  const Pair half = steps.sum(s, tail.high);
  const Expr low = half.low + tail.low + cube.high * (series.low + kThirdLow) +
                   multiply_add(square.low, s, cube.low) * series.high +
                   s_low / (1.0 - square.high);
  const Pair total = steps.sum(n * ln2_high(x), half.high * 2.0);
  return steps.sum(total.high, multiply_add(n, ln2_low(x), multiply_add(low, 2.0, total.low)));
}

/// a^y, where a is not negative.
Expr positive_power(Steps& steps, const Expr& a, const Expr& y) {
  if (!is_double(a)) {
    const Expr logarithm = log(steps, steps.let(cast(kFloat64, a)));
    return cast(a.type(), exp(steps, steps.let(cast(kFloat64, y) * logarithm)));
  }
  const Pair logarithm = precise_log(steps, a);
  const Pair power = steps.product(y, with_edges_of_log(a, logarithm.high));
  const Expr in_range = lt(magnitude(power.high), -vanishes_at(a));
  return corrected_exp(steps, power.high,
                       select(in_range, multiply_add(y, logarithm.low, power.low), 0.0));
}

/// erf(a) / a - 1 on [0, 1], given a^2.
Expr erf_tail(const Expr& square) {
  if (!is_double(square)) {
    return polynomial(square, {0.128379166, -0.37612626, 0.112836003, -0.0268544443, 0.00518953567,
                               -0.000802084222, 7.88912294e-05});
  }
  std::vector<double> terms = inverse_factorials(0, 1, -1, 19);
  for (int n = 0; n < std::ssize(terms); ++n)
    terms[n] *= 2 * std::numbers::inv_sqrtpi / (2 * n + 1);
  terms[0] = 0.12837916709551257;
  return polynomial(square, terms);
}

/// erf(a) from 1 on.
Expr far_erf(Steps& steps, const Expr& a) {
  if (!is_double(a)) {
    // The fourth root of erfc(a) on [1, 4], in powers of a - 1. It spares an exponential.
    const Expr root =
        steps.let(polynomial(steps.let(minimum(a, 4.0) - 1.0),
                             {0.629769504, -0.415485412, 0.00432422804, 0.050809864, -0.00372840627,
                              -0.00549266115, 0.00132849556, 2.16959725e-05, -2.49914174e-05}));
    const Expr square = steps.let(root * root);
    return multiply_add(-square, square, 1.0);
  }
  const Expr b = steps.let(minimum(a, 6.0));
  // erfc(b) exp(b^2) on [1, 6], in powers of (b - 2) / (b + 2).
  const Expr scaled = polynomial(
      steps.let((b - 2.0) / (b + 2.0)),
      {0.25539567631050575, -0.4271858474139585, 0.24165819424246585, -0.07897858101570611,
       0.0037328924043978336, 0.006997461736971578, -0.00084714325299195, -0.0009819769411038642,
       4.355558686575482e-05, 0.00017435947400205157, 2.7527175557227246e-05,
       -2.7562209161129353e-05, -1.3998283772784976e-05, 1.3058577122278017e-06,
       4.011749647325067e-06, 1.272567661840228e-06, -1.1352571477273627e-06});
  return multiply_add(-scaled, exp(steps, steps.let(-b * b)), 1.0);
}

}  // namespace

Expr exp(Steps& steps, const Expr& x) { return corrected_exp(steps, x, {}); }

Expr expm1(Steps& steps, const Expr& x) {
  // Half the scale is used, so that the largest finite results do not overflow on the way.
  const auto [exponent, r] =
      reduce(steps, maximum(minimum(x, overflows_at(x)), -64.0), exponent_bias(x) - 1);
  const Expr half = steps.let(from_exponent(exponent));
  const Expr near =
      multiply_add(r * r, polynomial(r, inverse_factorials(2, 1, 1, is_double(x) ? 13 : 7)), r);
  return select(lt(magnitude(x), 0x1p-60), x, multiply_add(half, near, half - 0.5) * 2.0);
}

Expr log(Steps& steps, const Expr& x) { return with_edges_of_log(x, finite_log(steps, x, {})); }

Expr log1p(Steps& steps, const Expr& x) {
  const Pair sum = steps.sum(x, make_const(x.type(), 1));
  const Expr finite = finite_log(steps, sum.high, sum.low / sum.high);
  return select(eq(sum.high, 1.0), x, with_edges_of_log(sum.high, finite));
}

Expr sigmoid(Steps& steps, const Expr& x) {
  // One scale is enough: where it overflows, the result is below the least normal number.
  const auto [exponent, rest] =
      reduce(steps, maximum(minimum(-x, overflows_at(x)), -64.0), exponent_bias(x));
  return 1.0 / multiply_add(exp_near_zero(rest), from_exponent(exponent), 1.0);
}

Expr tanh(Steps& steps, const Expr& x) {
  const Expr a = steps.let(magnitude(x));
  if (is_double(x)) {
    const Expr e = steps.let(expm1(steps, steps.let(minimum(a, 20.0) * 2.0)));
    return with_sign_of(x, e / (e + 2.0));
  }
  const Expr square = steps.let(a * a);
  // (tanh(a) / a - 1) / a^2 on [0, 0.6].
  const Expr tail =
      polynomial(square, {-0.333332986, 0.133319587, -0.0537866838, 0.020805385, -0.00590586802});
  const auto [exponent, rest] = reduce(steps, minimum(a, 10.0) * 2.0, exponent_bias(x));
  const Expr far = 1.0 - 2.0 / multiply_add(exp_near_zero(rest), from_exponent(exponent), 1.0);
  return with_sign_of(x, select(lt(a, 0.6), multiply_add(a * square, tail, a), far));
}

Expr erf(Steps& steps, const Expr& x) {
  const Expr a = steps.let(magnitude(x));
  const Expr near = multiply_add(a, erf_tail(steps.let(a * a)), a);
  return with_sign_of(x, select(lt(a, 1.0), near, far_erf(steps, a)));
}

Expr pow(Steps& steps, const Expr& x, const Expr& y) {
  const Expr a = steps.let(magnitude(x));
  const Expr power = steps.let(positive_power(steps, a, y));
  const Expr size = steps.let(select(eq(a, 1.0) & eq(y, y), 1.0, power));
  const Expr is_whole = steps.let(eq(nearest_whole(y), y));
  const Expr is_odd = is_whole & ne(nearest_whole(y * 0.5), y * 0.5);
  const Expr is_complex = lt(x, 0.0) & lt(a, INFINITY) & ~is_whole;
  return select(eq(x, 1.0) | eq(y, 0.0), 1.0,
                select(is_complex, NAN, select(is_odd, with_sign_of(x, size), size)));
}

}  // namespace tw::math
