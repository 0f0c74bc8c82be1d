#pragma once

// Straight-line code, run on symbols. What it does is then one formula for each element:
//
//   d = X[i] - mean                     Count[0] <- Count[0] + 1          if X[i] - mean > 0
//   if d > 0:                     =>    Y[i]     <- (X[i] - mean) * 2     if X[i] - mean > 0
//       Count[0] += 1
//       Y[i] = d * 2

#include "arith/analyzer.h"

namespace tw {

struct Update {
  /// A load of the element that is stored.
  Expr element;
  /// In terms of what memory held at the start. It may be evaluated only if the guard holds.
  Expr value;
  Expr guard = true;

  /// What the element holds afterwards.
  Expr next() const { return select(guard, value, element); }
};
using Updates = std::vector<Update>;

/// In the order of their first stores, and without the statement's own temporaries. Absent if it
/// has loops or blocks, if two of its accesses may or may not meet, or if the formulas grow large.
std::optional<Updates> updates_of(const Stmt& stmt, const Analyzer& context);

/// The tests that a guard makes, in order, and the reverse. None is made unless those before hold.
Exprs tests_of(const Expr& guard);
Expr all_in_turn(const Exprs& tests);

Exprs elements_of(const Updates& updates);
bool reads_any(const Expr& e, const Exprs& elements);
/// Replaces whole subexpressions, outermost first.
Expr replace_parts(const Expr& e, const std::map<Expr, Expr>& values);

/// Stores every value, having read all of them first.
Stmt store_together(const Exprs& elements, const Exprs& values);
Stmt store_update(const Update& update);

}  // namespace tw
