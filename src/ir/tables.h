#pragma once

// A table is a value with one formula for each point of a short axis, as a small transform has.
// Unrolling the axis turns it into straight-line code.

#include "ir/stage.h"

namespace tw {

/// `formulas[axis]`.
Expr make_table(const Var& axis, const Exprs& formulas);

/// Whether `value` tests `axis`, which has this extent, to choose between formulas.
bool is_table_axis(const Expr& value, const Var& axis, const Expr& extent);
std::vector<Axis> table_axes(const Stage& stage);

}  // namespace tw
