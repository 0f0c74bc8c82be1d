#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tw {

/// Exports hold these numbers, so new kinds go last. All from `Float` on are floats.
enum class TypeKind : std::uint8_t {
  Bool,
  Int,
  UInt,
  Float,
  BFloat,
  E4M3FN,
  E4M3FNUZ,
  E5M2,
  E5M2FNUZ,
};

/// The type of a tensor's elements, or of a scalar or vector value. A bool takes one byte, and so
/// does a 4-bit integer, which lies in the low half.
struct DType {
  TypeKind kind = TypeKind::Float;
  int bits = 32;
  int lanes = 1;

  constexpr bool is_bool() const { return kind == TypeKind::Bool; }
  constexpr bool is_float() const { return kind >= TypeKind::Float; }
  /// Arithmetic on such a float is that of float32, rounded.
  constexpr bool is_narrow_float() const { return is_float() && bits < 32; }
  constexpr bool is_signed() const { return kind == TypeKind::Int; }
  constexpr bool is_integer() const { return kind == TypeKind::Int || kind == TypeKind::UInt; }
  /// Whether C and NumPy have it, unlike bfloat16 and the other formats of machine learning.
  constexpr bool is_standard() const { return kind <= TypeKind::Float && bits >= 8; }
  constexpr bool is_vector() const { return lanes > 1; }
  constexpr int bytes() const { return (bits + 7) / 8 * lanes; }
  constexpr DType with_lanes(int count) const { return {kind, bits, count}; }
  constexpr DType element() const { return with_lanes(1); }
  /// NumPy's name or that of ml_dtypes, such as "float32", followed by "x8" for a vector.
  std::string name() const;

  friend bool operator==(const DType&, const DType&) = default;
};

inline constexpr DType kBool{TypeKind::Bool, 8};
inline constexpr DType kInt4{TypeKind::Int, 4};
inline constexpr DType kInt8{TypeKind::Int, 8};
inline constexpr DType kInt16{TypeKind::Int, 16};
inline constexpr DType kInt32{TypeKind::Int, 32};
inline constexpr DType kInt64{TypeKind::Int, 64};
inline constexpr DType kUInt4{TypeKind::UInt, 4};
inline constexpr DType kUInt8{TypeKind::UInt, 8};
inline constexpr DType kUInt16{TypeKind::UInt, 16};
inline constexpr DType kUInt32{TypeKind::UInt, 32};
inline constexpr DType kUInt64{TypeKind::UInt, 64};
inline constexpr DType kFloat16{TypeKind::Float, 16};
inline constexpr DType kFloat32{TypeKind::Float, 32};
inline constexpr DType kFloat64{TypeKind::Float, 64};
inline constexpr DType kBFloat16{TypeKind::BFloat, 16};
inline constexpr DType kFloat8E4M3FN{TypeKind::E4M3FN, 8};
inline constexpr DType kFloat8E4M3FNUZ{TypeKind::E4M3FNUZ, 8};
inline constexpr DType kFloat8E5M2{TypeKind::E5M2, 8};
inline constexpr DType kFloat8E5M2FNUZ{TypeKind::E5M2FNUZ, 8};
/// The type of every size, loop variable and index.
inline constexpr DType kIndex = kInt64;

/// The scalar type with this NumPy name, if we have one.
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace tw
