#pragma once

// Winograd's minimal filtering in one dimension: F(m, r) gives m outputs of a filter of r taps from
// m + r - 1 products. The matrices come from Cook-Toom interpolation at 0, at pairs ±p, and at
// infinity.
//
// A stride of 2 makes two filters of a stride of 1. The outer taps meet only the even inputs, and
// the middle tap the odd ones:
//
//   y[i] = (w0 x[2i] + w2 x[2i + 2]) + w1 x[2i + 1]
//
// The first is F(m, 2), and the second takes its m products as they are. So 4 outputs take 5 + 4
// products and not 12, and a tile of 4x4 takes 81 and not 144.
//
// In whole numbers the form is exact. The points are then 0, ±1 and ±2, and only the filter's
// transform has fractions, so it is scaled up by their common denominator. Bytes stay within 16
// bits through both transforms. The sums may wrap, since all that follows is arithmetic modulo
// 2^32.

#include <functional>

#include "ir/expr.h"

namespace tw {

/// For a filter of three taps.
class Winograd {
 public:
  /// `outputs` is 2 or 4, and `stride` 1 or 2.
  Winograd(int outputs, int stride, bool is_whole = false);

  int outputs() const { return outputs_; }
  /// There are as many inputs. The next tile's start `outputs * stride` further on.
  int products() const { return outputs_ * stride_ + 3 - stride_; }

  /// How many times too large its outputs are.
  int scale() const { return scale_; }

  /// One formula per product, from that many consecutive inputs.
  Exprs transform_input(const Exprs& inputs) const;
  /// One formula per output, from the products.
  Exprs transform_output(const Exprs& products) const;
  /// One formula per product, from the three taps.
  Exprs transform_filter(const std::function<Expr(int)>& tap) const;
  /// What tap `tap` of the filter contributes to the weight of `product`.
  double filter_weight(int product, int tap) const;

 private:
  /// The coefficients of the product of (z - point) over all finite points but the one skipped.
  std::vector<double> vanishing_polynomial(size_t skipped) const;

  int outputs_;
  int stride_;
  int scale_ = 1;
  /// The part of that which the last product gets afterwards, so that its weight stays small.
  int last_scale_ = 1;
  /// p, -p, q, -q, after 0 if the stride is 1. Infinity comes next, and then any plain products.
  std::vector<double> points_;
};

}  // namespace tw
