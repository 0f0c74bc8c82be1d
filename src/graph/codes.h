#pragma once

// The formulas of linear quantisation, for the operators that write them and the passes that
// recognise them. A code stands for the number `scale * (code - zero)`.

#include "ir/integer_products.h"

namespace tw {

/// The code that is nearest to `steps` above `zero`, which is a float32. It rounds to even,
/// saturates, and gives 0 for a NaN.
Expr nearest_code(DType type, const Expr& steps, const Expr& zero);

/// A formula that `nearest_code` made, in float32.
struct Rounding {
  DType type;
  Expr steps;
  Expr zero;
};
std::optional<Rounding> match_rounding(const Expr& e);

/// One whose steps are `number / scale`.
struct Quantizer {
  Rounding rounding;
  /// A load.
  Expr number;
  Expr scale;
};
std::optional<Quantizer> match_quantizer(const Stage& stage);

/// `float32(code - zero) * scale`. With a null scale, it is the int32 `code - zero`.
struct Dequantizer {
  IntegerFactor factor;
  Expr scale;
};
std::optional<Dequantizer> match_dequantizer(const Stage& stage);

/// For a formula that `only_moves_data`: applies `f` to each load and constant that it may give.
Expr map_moved(const Expr& e, const std::function<Expr(const Expr&)>& f);
Exprs moved_loads(const Expr& e);

}  // namespace tw
