#pragma once

// Math functions as straight-line code over the basic operations. The interpreter and every back
// end run these same steps, so they agree in every bit.

#include "ir/expr.h"

namespace tw {

struct Routine {
  std::vector<Var> params;
  /// Each variable is defined once, before its uses.
  std::vector<std::pair<Var, Expr>> steps;
  /// A float32 routine may hand rare arguments to the float64 one.
  Expr result;
};

/// The definition of a math function on a scalar type.
const Routine& math_routine(Op op, DType type);

/// A cast between float32 and a narrow float, in either direction, from operations on their bits.
const Routine& cast_routine(DType from, DType to);

/// Whether its float32 routine holds a float64 one, so that each copy is a lot of code.
inline bool is_bulky_routine(Op op) { return op == Op::Sin || op == Op::Cos || op == Op::Pow; }

}  // namespace tw
