#pragma once

// The gates of the layers around attention.

#include "ir/formulas.h"
#include "ops/stage_group.h"

namespace tw {

inline Expr silu(const Expr& x) { return x * sigmoid(x); }

/// SwiGLU: each element of `x` times the SiLU of its gate.
inline MatrixRule silu_gated(const MatrixRule& gates, const MatrixRule& x) {
  return [=](const Expr& row, const Expr& column) {
    return silu(gates(row, column)) * x(row, column);
  };
}

}  // namespace tw
