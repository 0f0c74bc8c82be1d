#pragma once

#include "schedule/schedule.h"
#include "target/target.h"

namespace tw {

/// Orders the block's own loops as its output lies in memory, and returns them. The loops of
/// small axes that choose between formulas come last.
Loops order_by_output(Schedule& sch, const BlockRef& block);

/// Vectorizes the innermost of `loops`, which are the last of those that `order_by_output` gave,
/// and unrolls the choosing ones. Returns the loops that remain outside, to share among threads.
Loops vectorize_elementwise(Schedule& sch, const BlockRef& block, Loops loops, const CpuShape& cpu);

}  // namespace tw
