#pragma once

// Winograd's minimal filtering F(m, 3) in one dimension: m outputs of a 3-tap filter from m + 2
// products. The matrices come from Cook-Toom interpolation at 0, at pairs ±p, and at infinity.

#include "ir/expr.h"

namespace tw {

class Winograd {
 public:
  /// `outputs` is 2 or 4.
  explicit Winograd(int outputs);

  int outputs() const { return outputs_; }
  int products() const { return outputs_ + 2; }

  /// One formula per product, from that many consecutive inputs.
  Exprs transform_input(const Exprs& inputs) const;
  /// One formula per output, from the products.
  Exprs transform_output(const Exprs& products) const;
  /// What tap `tap` of the filter contributes to the weight of `product`.
  double filter_weight(int product, int tap) const;

 private:
  /// The coefficients of the product of (z - point) over all finite points but the one skipped.
  std::vector<double> vanishing_polynomial(size_t skipped) const;

  int outputs_;
  /// 0, p, -p, q, -q.
  std::vector<double> points_;
};

}  // namespace tw
