#pragma once

// An int32 as four bytes or two shorts, the lowest first. Each result is an int32.

#include "ir/expr.h"

namespace tw {

/// Adding this leaves a small number rounded to even, in the low bits of a float32.
inline constexpr double kRoundingShift = 0x1.8p23;

inline constexpr int kWordBytes = 4;
/// dot_small_bytes adds its products in pairs that saturate at 16 bits. They cannot, if no signed
/// byte has a larger magnitude than this.
inline constexpr int kSmallByte = 64;

/// The byte at the index `position`, from 0 to 255.
inline Expr unsigned_byte(const Expr& word, const Expr& position) {
  return make_op(Op::ShiftRight, {word, cast(kInt32, position * 8)}) & 255;
}

/// The part of this `type` at the index `position`.
inline Expr part_of_word(const Expr& word, DType type, const Expr& position) {
  return cast(kInt32,
              cast(type, make_op(Op::ShiftRight, {word, cast(kInt32, position * type.bits)})));
}

/// The types of the parts that a dot product multiplies.
struct DotTypes {
  DType left;
  DType right;

  int terms() const { return kWordBytes / left.bytes(); }
};

inline std::optional<Op> dot_named(std::string_view name) {
  for (const Op dot : {Op::DotBytes, Op::DotSmallBytes, Op::DotSignedBytes, Op::DotShorts}) {
    if (info(dot).name == name) return dot;
  }
  return std::nullopt;
}

inline DotTypes types_of_dot(Op dot) {
  if (dot == Op::DotShorts) return {kInt16, kInt16};
  return {dot == Op::DotSignedBytes ? kInt8 : kUInt8, kInt8};
}

}  // namespace tw
