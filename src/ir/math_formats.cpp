// Conversions of the narrow floats that CPUs have no instructions for. They do in vectors what
// support/narrow_floats.cpp does for one number.

#include <cmath>

#include "ir/math_builder.h"
#include "support/narrow_floats.h"

namespace tw::math {
namespace {

constexpr int kFractionBits = 23;
constexpr int kBias = 127;

/// How far a code lies below a float32 in its exponent, and in the place of its fraction.
int rebias(const FloatFormat& format) { return (kBias - format.bias) << kFractionBits; }
int dropped_bits(const FloatFormat& format) { return kFractionBits - format.fraction_bits; }

double least_number(const FloatFormat& format) { return format.decode(1); }

}  // namespace

Expr decode(Steps& steps, const Expr& x) {
  const FloatFormat& format = format_of(x.type());
  const Expr code = steps.let(cast(kInt32, reinterpret({TypeKind::UInt, format.bits}, x)));
  if (format.bias == kBias) return float_of(shift_left(code, dropped_bits(format)));
  const Expr rest = steps.let(code & (format.sign() - 1));
  Expr number =
      select(lt(rest, 1 << format.fraction_bits), cast(kFloat32, rest) * least_number(format),
             float_of(shift_left(rest, dropped_bits(format)) + rebias(format)));
  number = select(format.has_negative_zero ? lt(format.largest, rest) : eq(code, format.sign()),
                  make_const(kFloat32, NAN), number);
  if (format.has_infinity)
    number = select(eq(rest, format.largest + 1), make_const(kFloat32, INFINITY), number);
  return float_of(bits_of(number) | shift_left(code & format.sign(), kInt32.bits - format.bits));
}

Expr encode(Steps& steps, const Expr& x, DType type) {
  const FloatFormat& format = format_of(type);
  const int dropped = dropped_bits(format);
  const Expr size = steps.let(bits_of(x) & INT32_MAX);
  Expr code = shift_right(
      size - rebias(format) + ((1 << (dropped - 1)) - 1) + (shift_right(size, dropped) & 1),
      dropped);
  if (format.bias != kBias) {
    const Expr units = float_of(size) * (1 / least_number(format)) + rounding_shift(x);
    code = select(lt(float_of(size), format.decode(1 << format.fraction_bits)),
                  bits_of(units) & (2 * format.sign() - 1), code);
    code = steps.let(code);
    code = select(lt(format.largest, code), format.has_infinity ? format.largest + 1 : format.nan(),
                  code);
  }
  code = steps.let(select(ne(x, x), format.nan(), code));
  const Expr sign = shift_right(bits_of(x), kInt32.bits - format.bits) & format.sign();
  code = format.has_negative_zero ? code | sign : select(eq(code, 0), 0, code | sign);
  return reinterpret(type, cast({TypeKind::UInt, format.bits}, code));
}

}  // namespace tw::math
