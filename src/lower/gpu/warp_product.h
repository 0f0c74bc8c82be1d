#pragma once

#include "lower/gpu/passes.h"
#include "target/intrinsics.h"

namespace tw {

/// A nest that is marked for tensor cores: `sum += left * right`, with the terms outermost.
struct WarpProduct {
  std::vector<For> loops;
  Expr sum;
  /// Loads from shared memory. Threads along y share the right one, and along x the left.
  Expr left;
  Expr right;
};

std::optional<WarpProduct> match_warp_product(const Stmt& nest, const ThreadGroup& group);

}  // namespace tw
