#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tw {

enum class TypeKind : std::uint8_t { Bool, Int, UInt, Float };

/// The type of a tensor's elements, or of a scalar or vector value. A bool takes one byte.
struct DType {
  TypeKind kind = TypeKind::Float;
  int bits = 32;
  int lanes = 1;

  constexpr bool is_bool() const { return kind == TypeKind::Bool; }
  constexpr bool is_float() const { return kind == TypeKind::Float; }
  constexpr bool is_signed() const { return kind == TypeKind::Int; }
  constexpr bool is_integer() const { return kind == TypeKind::Int || kind == TypeKind::UInt; }
  constexpr bool is_vector() const { return lanes > 1; }
  constexpr int bytes() const { return bits / 8 * lanes; }
  constexpr DType with_lanes(int count) const { return {kind, bits, count}; }
  constexpr DType element() const { return with_lanes(1); }
  /// NumPy's name, such as "float32", followed by "x8" for a vector.
  std::string name() const;

  friend bool operator==(const DType&, const DType&) = default;
};

inline constexpr DType kBool{TypeKind::Bool, 8};
inline constexpr DType kInt8{TypeKind::Int, 8};
inline constexpr DType kInt16{TypeKind::Int, 16};
inline constexpr DType kInt32{TypeKind::Int, 32};
inline constexpr DType kInt64{TypeKind::Int, 64};
inline constexpr DType kUInt8{TypeKind::UInt, 8};
inline constexpr DType kUInt16{TypeKind::UInt, 16};
inline constexpr DType kUInt32{TypeKind::UInt, 32};
inline constexpr DType kUInt64{TypeKind::UInt, 64};
inline constexpr DType kFloat16{TypeKind::Float, 16};
inline constexpr DType kFloat32{TypeKind::Float, 32};
inline constexpr DType kFloat64{TypeKind::Float, 64};
/// The type of every size, loop variable and index.
inline constexpr DType kIndex = kInt64;

/// The scalar type with this NumPy name, if we have one.
std::optional<DType> parse_dtype(std::string_view name);

/// Rounds to the nearest float16, ties to even, and returns its bits.
std::uint16_t to_half_bits(double value);
double from_half_bits(std::uint16_t bits);

}  // namespace tw
