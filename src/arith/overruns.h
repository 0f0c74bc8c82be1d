#pragma once

// Accesses that are sure to leave their array. Machine code checks no indices, so this is the only
// guard that a kernel has. It looks for a witness at the ends of the loops, and in every
// iteration of short ones:
//
//   for i in range(n): Y[i] = X[i + 1]
//
// reads X[n] at i = n - 1. If X has n elements, that is certain. If it has m, it happens exactly
// when 0 < n and m <= n, which a call can check.

#include "ir/stmt.h"

namespace tw {

struct Overrun {
  /// The load, or the element that is stored, in terms of the loops.
  Expr element;
  size_t dim = 0;
  /// The sizes at which it happens, or `true` if it does whenever its loops run.
  Expr condition;
  /// The index along `dim` that is then out of range.
  Expr index;
};

/// It never errs, but it misses those whose indices or conditions depend on data.
std::vector<Overrun> find_overruns(const Stmt& body);

}  // namespace tw
