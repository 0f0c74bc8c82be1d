#pragma once

// The many ways to write one step of a sum, a product or an extreme, brought to one.

#include "schedule/updates.h"

namespace tw {

/// `next` as `combine(reducer, accumulator, term)`, or null if it is no such step.
Expr as_fold(const Expr& next, const Expr& accumulator);

/// What `next` may put in the accumulator's place, if it only chooses between the two. Else null.
Expr newcomer_of(const Expr& next, const Expr& accumulator);

/// Whether a newcomer that is NaN is sure to lose. Then the order of the terms cannot matter.
bool ignores_nan(const Expr& next, const Expr& accumulator);

}  // namespace tw
