#pragma once

#include "graph/passes/sweep.h"

namespace tw {

/// A sum over keys of softmax(score) * value, where each score holds a sum over features of
/// query * key. The formulas use the axes of the stage that it was found in.
struct Attention {
  std::vector<Axis> batch;
  Axis row;
  Axis column;
  Axis key;
  Axis feature;
  Expr query_element;
  Expr key_element;
  Expr value_element;
  /// A formula of `product`, such as its scaling and masking.
  Expr score;
  Var product;
  /// The type to which a weight is rounded before it meets the values.
  DType weight_type;
  /// Tests of the row alone, or of `total`, under which the result is zero.
  Exprs blanks;
  Var total;
};

std::optional<Attention> match_attention(const Sweep& sweep, const Stage& stage);

}  // namespace tw
