#pragma once

// The meaning of each operation on one element. Constant folding and the interpreter share it.

#include <cstddef>
#include <span>

#include "ir/op.h"
#include "support/algorithm.h"
#include "support/dtype.h"

namespace tw {

/// One value. `bits` holds a float's encoding, or an integer extended to 64 bits by its sign.
struct Scalar {
  DType type;
  uint64_t bits = 0;

  /// Converts as a cast does.
  static Scalar of(DType type, int64_t value);
  static Scalar of(DType type, double value);
  /// Keeps the low bits that the type has room for.
  static Scalar from_bits(DType type, uint64_t bits);
  static Scalar read(DType type, const std::byte* address);
  /// The least and greatest values: infinities for floats.
  static Scalar lowest(DType type);
  static Scalar highest(DType type);

  void write(std::byte* address) const;
  Scalar cast(DType to) const;
  int64_t integer() const { return static_cast<int64_t>(bits); }
  double real() const;
};

/// Applies an operation that `make_op` accepts, other than a math function.
Scalar apply(Op op, std::span<const Scalar> operands);

}  // namespace tw
