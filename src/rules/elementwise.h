#pragma once

// The loops of a stage that is no reduction, for CPUs and GPUs alike.

#include "rules/patterns.h"

namespace tw {

/// A stage in terms of its loops instead of its axes.
struct LoopView {
  Expr target;
  Expr value;
  Expr predicate;
  Analyzer context;
};

LoopView view_of(const Schedule& sch, const BlockRef& ref);

/// The loops that choose a table's formula, and the one along which another table feeds it: the
/// row pass and the column pass of a 2-D transform are unrolled together.
Loops table_loops(const Schedule& sch, const BlockRef& block);

/// Orders the block's own loops as its output lies in memory, and returns them. For a table of
/// formulas, the short loops come last so that the formulas can share their loads.
Loops order_by_output(Schedule& sch, const BlockRef& block, bool tables_last = true);

}  // namespace tw
