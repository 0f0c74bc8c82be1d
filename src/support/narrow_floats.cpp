#include "support/narrow_floats.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tw {

int FloatFormat::nan() const {
  if (!has_negative_zero) return sign();
  return largest + 1 + (has_infinity ? 1 << (fraction_bits - 1) : 0);
}

int FloatFormat::encode(double value) const {
  const int negative = std::signbit(value) ? sign() : 0;
  if (std::isnan(value)) return negative | nan();
  const double magnitude = std::min(std::fabs(value), 2 * decode(largest));
  const int exponent = magnitude == 0 ? 1 - bias : std::max(std::ilogb(magnitude), 1 - bias);
  // The leading one of a normal number, or a carry out of rounding, spills into the exponent field.
  const int code =
      ((exponent + bias - 1) << fraction_bits) +
      static_cast<int>(std::nearbyint(std::ldexp(magnitude, fraction_bits - exponent)));
  if (code > largest) return negative | (has_infinity ? largest + 1 : nan());
  return code == 0 && !has_negative_zero ? 0 : negative | code;
}

double FloatFormat::decode(int code) const {
  const int rest = code & (sign() - 1);
  const int exponent = rest >> fraction_bits;
  const int one = 1 << fraction_bits;
  double magnitude = std::ldexp(rest % one + (exponent == 0 ? 0 : one),
                                std::max(exponent, 1) - bias - fraction_bits);
  if (rest > largest) magnitude = has_infinity && rest == largest + 1 ? INFINITY : NAN;
  if (code == sign() && !has_negative_zero) magnitude = NAN;
  return code != rest ? -magnitude : magnitude;
}

const FloatFormat& format_of(DType type) {
  // In the order of TypeKind.
  static constexpr std::array<FloatFormat, 6> kFormats = {{
      {16, 10, 15, 0x7BFF},
      {16, 7, 127, 0x7F7F},
      {8, 3, 7, 0x7E, false},
      {8, 3, 8, 0x7F, false, false},
      {8, 2, 15, 0x7B},
      {8, 2, 16, 0x7F, false, false},
  }};
  return kFormats.at(static_cast<size_t>(type.kind) - static_cast<size_t>(TypeKind::Float));
}

}  // namespace tw
