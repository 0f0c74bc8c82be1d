#pragma once

// The floats of 16 and 8 bits. Each is a sign, an exponent and a fraction, with subnormals.

#include "support/dtype.h"

namespace tw {

struct FloatFormat {
  int bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  /// The bits of the largest finite number. Any above it are an infinity, and then NaNs.
  int largest = 0;
  /// Without one, whatever is too large becomes a NaN.
  bool has_infinity = true;
  /// Without one, the sign bit alone is the only NaN.
  bool has_negative_zero = true;

  int sign() const { return 1 << (bits - 1); }
  int nan() const;

  /// Rounds to nearest, ties to even.
  int encode(double value) const;
  double decode(int code) const;
};

/// The type must be a narrow float.
const FloatFormat& format_of(DType type);

}  // namespace tw
