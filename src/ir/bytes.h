#pragma once

// An int32 as four bytes, the lowest first. Each result is an int32.

#include "ir/expr.h"

namespace tw {

inline constexpr int kWordBytes = 4;

/// The byte at the index `position`, from 0 to 255.
inline Expr unsigned_byte(const Expr& word, const Expr& position) {
  return make_op(Op::ShiftRight, {word, cast(kInt32, position * 8)}) & 255;
}

/// The same from -128 to 127.
inline Expr signed_byte(const Expr& word, const Expr& position) {
  return cast(kInt32, cast(kInt8, make_op(Op::ShiftRight, {word, cast(kInt32, position * 8)})));
}

}  // namespace tw
