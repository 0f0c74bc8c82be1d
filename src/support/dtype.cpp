#include "support/dtype.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace tw {

std::string DType::name() const {
  static constexpr std::array kKinds = {"bool", "int", "uint", "float"};
  std::string text = kKinds.at(static_cast<size_t>(kind));
  if (!is_bool()) text += std::to_string(bits);
  return is_vector() ? fmt::format("{}x{}", text, lanes) : text;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType type : {kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
                           kFloat16, kFloat32, kFloat64}) {
    if (type.name() == name) return type;
  }
  return std::nullopt;
}

std::uint16_t to_half_bits(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::fabs(value);
  if (std::isnan(value)) return static_cast<std::uint16_t>(sign | 0x7E00);
  if (magnitude >= 65520.0) return static_cast<std::uint16_t>(sign | 0x7C00);
  const int exponent = magnitude == 0 ? -14 : std::max(std::ilogb(magnitude), -14);
  // The leading one of a normal number, or a carry out of rounding, spills into the exponent field.
  const int significand = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return static_cast<std::uint16_t>(sign | (((exponent + 14) << 10) + significand));
}

double from_half_bits(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 0x1F;
  const int fraction = bits & 0x3FF;
  double magnitude = std::ldexp(fraction + (exponent == 0 ? 0 : 0x400), std::max(exponent, 1) - 25);
  if (exponent == 0x1F) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

}  // namespace tw
