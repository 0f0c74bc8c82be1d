#pragma once

#include "ops/axes.h"

namespace tw {

/// NumPy's matmul: leading dimensions broadcast, and a vector counts as one row or one column.
Buffer matmul(GraphBuilder& graph, const Buffer& a, const Buffer& b);

struct GemmOptions {
  bool transposes_a = false;
  bool transposes_b = false;
  double alpha = 1;
  double beta = 1;
};
/// alpha a b + beta c. `c` broadcasts to the product, and may be null. Its values are not read if
/// beta is zero.
Buffer gemm(GraphBuilder& graph, const Buffer& a, const Buffer& b, const Buffer& c,
            const GemmOptions& how);

/// Multiplies each row of `x` by the matrices that its row of `groups` chooses, and gives (rows,
/// choices, outputs). `weights` are (groups, inputs, outputs), or (groups, outputs, inputs) if they
/// are transposed. `bias` is (groups, outputs), or null.
Buffer grouped_matmul(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                      const Buffer& groups, const Buffer& bias, bool is_transposed);

}  // namespace tw
