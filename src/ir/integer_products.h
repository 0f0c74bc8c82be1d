#pragma once

// A sum of products of narrow integers, as a quantised layer or a kernel writes it:
//
//   sum[i, j] += (int32(a[i, k]) - a_zero) * (int32(b[k, j]) - b_zero[j])
//
// It wraps like any int32, so its terms may be regrouped at will.

#include "ir/stage.h"

namespace tw {

/// `int32(load) - zero`.
struct IntegerFactor {
  /// Of 16 bits or fewer.
  Expr load;
  Expr zero;
  /// Whether the load is an int8 that is first clamped to what dot_small_bytes can take.
  bool is_clamped = false;

  Expr code() const;
  Expr value() const { return cast(kInt32, code()) - zero; }
  /// Whether dot_small_bytes takes every code as it is.
  bool is_small() const { return is_clamped || load.type().bits < 8; }
  /// The zero in the type of the load. Null unless it is sure to fit that.
  Expr zero_code() const;
  /// Whether every value fits an int16.
  bool fits_short() const;
};

/// It finds no clamp.
std::optional<IntegerFactor> match_integer_factor(const Expr& e);

/// The two factors, if the stage is such a sum and their zeros stay the same throughout it.
/// Otherwise none. Only the second may be clamped.
std::vector<IntegerFactor> integer_factors(const Stage& stage);

}  // namespace tw
