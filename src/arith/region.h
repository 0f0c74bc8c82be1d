#pragma once

// Which part of a buffer a statement touches.

#include "arith/scope.h"

namespace tw {

/// One load or store, seen from outside the statement in which it was found.
struct Access {
  bool is_write = false;
  /// In terms of `loops` and outer variables: axes and locals are substituted.
  Exprs indices;
  /// The loops around it inside that statement, outermost first.
  std::vector<For> loops;
  /// The predicates and conditions on the way to it.
  Expr guard = true;
};

std::vector<Access> accesses_to(const Buffer& buffer, const Stmt& stmt);

/// Holds every value that an index takes.
struct Interval {
  Expr min;
  Expr max;
  /// An upper bound on `max - min`, free of outer loop variables where that is possible.
  Expr span;
};

/// The values that `index` takes as `loops` run, or nothing if it cannot be bounded.
/// `outer` is what is known outside those loops.
std::optional<Interval> relax(const Expr& index, const std::vector<For>& loops,
                              const Analyzer& outer);

/// For each dimension, an interval around all the accesses, or nothing if none was found.
std::vector<std::optional<Interval>> hull(const std::vector<Access>& accesses, size_t rank,
                                          const Analyzer& outer);

}  // namespace tw
