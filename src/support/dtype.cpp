#include "support/dtype.h"

#include <fmt/core.h>

#include <array>

namespace tw {

std::string DType::name() const {
  static constexpr std::array kKinds = {
      "bool",          "int{}",           "uint{}",      "float{}",        "bfloat{}",
      "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"};
  const std::string text = fmt::format(fmt::runtime(kKinds.at(static_cast<size_t>(kind))), bits);
  return is_vector() ? fmt::format("{}x{}", text, lanes) : text;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (const DType type : {kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
                           kFloat16, kFloat32, kFloat64, kBFloat16, kFloat8E4M3FN, kFloat8E4M3FNUZ,
                           kFloat8E5M2, kFloat8E5M2FNUZ, kInt4, kUInt4}) {
    if (type.name() == name) return type;
  }
  return std::nullopt;
}

}  // namespace tw
