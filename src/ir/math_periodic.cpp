// Trigonometry and the remainder. Both need an argument of any size reduced without error.

#include <array>
#include <cmath>
#include <numbers>

#include "ir/math_builder.h"

namespace tw::math {
namespace {

/// What float64's pi lacks.
constexpr double kPiLow = 0x1.1a62633145c07p-53;

constexpr int kDigitBits = 48;
/// Of the terms of `half_turns`, all but so many are below 2^-47.
constexpr size_t kLargeTerms = 5;
/// The digits of 1 / pi in base 2^48.
constexpr std::array<int64_t, 25> kInversePi = {
    0x517CC1B72722, 0x0A94FE13ABE8, 0xFA9A6EE06DB1, 0x4ACC9E21C820, 0xFF28B1D5EF5D,
    0xE2B0DB92371D, 0x2126E9700324, 0x977504E8C90E, 0x7F0EF58E5894, 0xD39F74411AFA,
    0x975DA24274CE, 0x38135A2FBF20, 0x9CC8EB1CC1A9, 0x9CFA4E422FC5, 0xDEFC941D8FFC,
    0x4BFFEF02CC07, 0xF79788C5AD05, 0x368FB69B3F67, 0x93E584DBA7A3, 0x1FB34F2FF516,
    0xBA93DD63F5F2, 0xF8BD9E839CFB, 0xC529497535FD, 0xAFD88FC6AE84, 0x2B0198237E3D};

/// sin(r) for |r| <= 1.63.
Expr sin_near_zero(Steps& steps, const Expr& r) {
  const Expr square = steps.let(r * r);
  const Expr tail =
      is_double(r)
          ? polynomial(square, inverse_factorials(3, 2, -1, 10))
          : polynomial(square, {0.166666567, -0.00833299104, 0.000198039605, -2.59313038e-06});
  return multiply_add(-(r * square), tail, r);
}

/// Negates `x` if the lowest bit of `shifted` is set.
Expr flip_if_odd(const Expr& x, const Expr& shifted) {
  const Expr sign = shift_left(bits_of(shifted), x.type().bits - 1);
  return float_of(make_op(Op::Xor, {bits_of(x), sign}));
}

/// Terms that add up to x / pi, less an even number, to within 2^-130 (Payne and Hanek's method).
/// The leading digits of 1 / pi contribute only even numbers to a large x, and are skipped.
Exprs half_turns(Steps& steps, Expr x) {
  constexpr size_t kDigitsUsed = 5;
  Exprs digits = map(kInversePi, [](int64_t digit) { return make_const(kFloat64, digit); });
  for (size_t skip = 16; skip > 0; skip /= 2) {
    const int places = static_cast<int>(skip) * kDigitBits;
    const Expr is_large = steps.let(le(std::ldexp(0x1p53, places), magnitude(x)));
    x = steps.let(select(is_large, x * std::ldexp(1, -places), x));
    Exprs window;
    for (size_t i = 0; i + 1 < kDigitsUsed + skip; ++i) {
      const Expr later = i + skip < digits.size() ? digits[i + skip] : 0.0;
      window.push_back(steps.let(select(is_large, later, digits[i])));
    }
    digits = window;
  }
  Exprs terms;
  for (const Expr& digit : digits) {
    x = steps.let(x * std::ldexp(1, -kDigitBits));
    const Pair part = steps.product(x, digit);
    terms.insert(terms.end(), {part.high, part.low});
  }
  for (Expr& term : std::span(terms).first(kLargeTerms))
    term = steps.let(multiply_add(nearest_whole(term * 0.5), -2.0, term));
  return terms;
}

/// sin(x + phase pi) in float64.
Expr exact_wave(Steps& steps, const Expr& x, double phase) {
  const Exprs terms = half_turns(steps, x);
  Expr estimate = phase;
  for (const Expr& term : slice(terms, 0, kLargeTerms)) estimate = estimate + term;
  const Expr shifted = steps.let(estimate + rounding_shift(x));
  Pair rest = {phase - (shifted - rounding_shift(x)), 0.0};
  for (const Expr& term : terms) {
    const Pair next = steps.sum(rest.high, term);
    rest = {next.high, rest.low + next.low};
  }
  const Expr r = steps.let(multiply_add(
      rest.high, std::numbers::pi, multiply_add(rest.low, std::numbers::pi, rest.high * kPiLow)));
  return flip_if_odd(sin_near_zero(steps, r), shifted);
}

/// The same in float32, for |x| < 2^20, where pi in three parts is enough.
Expr quick_wave(Steps& steps, const Expr& x, double phase) {
  const Expr shifted =
      steps.let(phase == 0 ? multiply_add(x, std::numbers::inv_pi, rounding_shift(x))
                           : multiply_add(x, std::numbers::inv_pi, phase) + rounding_shift(x));
  const Expr whole = shifted - rounding_shift(x);
  const Expr n = steps.let(phase == 0 ? whole : whole - phase);
  Expr r = x;
  for (const double part : {0x1.921fb6p1, -0x1.777a5cp-24, -0x1.ee59dap-49})
    r = multiply_add(n, -part, r);
  return flip_if_odd(sin_near_zero(steps, steps.let(r)), shifted);
}

Expr wave(Steps& steps, Op op, const Expr& x) {
  const double phase = op == Op::Sin ? 0 : 0.5;
  const Expr a = steps.let(magnitude(x));
  const Expr value = is_double(x)
                         ? exact_wave(steps, x, phase)
                         : select(le(0x1p20, a), cast(x.type(), make_op(op, {cast(kFloat64, x)})),
                                  quick_wave(steps, x, phase));
  return select(lt(a, 0x1p-27), op == Op::Sin ? x : 1.0, value);
}

/// |x| = whole * 2^(exponent - 1075), for a finite float64.
struct Parts {
  Expr whole;
  Expr exponent;
};

Parts parts_of(Steps& steps, const Expr& x) {
  const Expr exponent = steps.let(maximum(shift_right(bits_of(x), 52), 1));
  // The whole scale would not fit in one float.
  return {steps.let(x * from_exponent(2047 - exponent) * 0x1p51), exponent};
}

}  // namespace

Expr sin(Steps& steps, const Expr& x) { return wave(steps, Op::Sin, x); }
Expr cos(Steps& steps, const Expr& x) { return wave(steps, Op::Cos, x); }

Expr atan(Steps& steps, const Expr& x) {
  // Turning back by a multiple of pi / 4 leaves a tangent of at most 0.415.
  const Expr a = steps.let(magnitude(x));
  const Expr near = steps.let(lt(a, std::numbers::sqrt2 - 1));
  const Expr far = steps.let(lt(std::numbers::sqrt2 + 1, a));
  const Expr t = steps.let(select(near, a, select(far, -1.0, a - 1.0)) /
                           select(near, 1.0, select(far, a, a + 1.0)));
  const Expr quarters = steps.let(select(near, 0.0, select(far, make_const(x.type(), 0.5), 0.25)));
  const Expr square = steps.let(t * t);
  const Expr tail = polynomial(square, inverse_odd_numbers(3, -1, is_double(x) ? 20 : 8));
  const Expr pi = make_const(x.type(), std::numbers::pi);
  const double pi_low = std::numbers::pi - pi->scalar().real() + kPiLow;
  const Expr angle = multiply_add(-(t * square), tail, quarters * pi_low) + t;
  return with_sign_of(x, multiply_add(quarters, pi, angle));
}

/// With |x| = i 2^(e + d) and |y| = m 2^e, the result is (i 2^d mod m) 2^e. The power is raised by
/// squaring, on whole numbers that float64 holds exactly.
Expr fmod(Steps& steps, const Expr& x, const Expr& y) {
  const Expr a = steps.let(cast(kFloat64, magnitude(x)));
  const Expr b = steps.let(cast(kFloat64, magnitude(y)));
  const Parts dividend = parts_of(steps, a);
  const Parts divisor = parts_of(steps, b);
  const Expr& m = divisor.whole;
  const auto centred = [&](const Expr& value) {
    const Expr v = steps.let(value);
    return steps.let(multiply_add(-nearest_whole(v / m), m, v));
  };
  const auto times = [&](const Expr& u, const Expr& v) {
    const Pair exact = steps.product(u, v);
    return centred(centred(exact.high) + exact.low);
  };
  const Expr d = steps.let(dividend.exponent - divisor.exponent);
  const int squarings = is_double(x) ? 6 : 3;
  Expr power = centred(from_exponent(shift_right(d, squarings) + 1023));
  for (int bit = squarings; bit-- > 0;)
    power = centred(times(power, power) * from_exponent((shift_right(d, bit) & 1) + 1023));
  const Expr rest = times(power, centred(dividend.whole));
  const Expr size =
      magnitude(select(lt(rest, 0.0), rest + m, rest)) * 0x1p-52 * from_exponent(divisor.exponent);
  const Expr is_defined = lt(a, INFINITY) & lt(0.0, b);
  return select(is_defined, select(lt(a, b), x, with_sign_of(x, cast(x.type(), size))), NAN);
}

}  // namespace tw::math
