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

  Expr value() const { return cast(kInt32, load) - zero; }
  /// The zero in the type of the load. Null unless it is sure to fit that.
  Expr zero_code() const;
  /// Whether every value fits an int16.
  bool fits_short() const;
};

std::optional<IntegerFactor> match_integer_factor(const Expr& e);

/// The two factors, if the stage is such a sum and their zeros stay the same throughout it.
/// Otherwise none.
std::vector<IntegerFactor> integer_factors(const Stage& stage);

}  // namespace tw
