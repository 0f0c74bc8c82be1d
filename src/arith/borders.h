#pragma once

// The ways in which a stencil keeps an index inside its array: it clamps it, reflects it or wraps
// it. Away from the ends each of those does nothing.

#include "ir/expr.h"

namespace tw {

struct BorderedIndex {
  /// What the index is wherever `is_inside` holds.
  Expr plain;
  Expr is_inside;
};

/// If `index` is a minimum, a maximum, a magnitude or a remainder of something that follows `var`.
std::optional<BorderedIndex> border_of(const Expr& index, const Var& var);

/// `e` as it is away from the borders along `var`. Remainders stay, since most are reshapes.
Expr away_from_borders(const Expr& e, const Var& var);

}  // namespace tw
