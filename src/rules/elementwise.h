#pragma once

#include "schedule/schedule.h"
#include "target/target.h"

namespace tw {

/// Orders the block's own loops as its output lies in memory, and returns them. For a table of
/// formulas, the short loops come last so that the formulas can share their loads.
Loops order_by_output(Schedule& sch, const BlockRef& block, bool tables_last = true);
/// How many of the block's own loops come last for that reason.
size_t count_table_loops(const Schedule& sch, const BlockRef& block);

struct ElementwiseLoops {
  /// The loops that remain outside, to share among threads.
  Loops tasks;
  /// The loop that steps by one vector of `lanes` elements.
  std::optional<LoopRef> step;
  int64_t lanes = 1;
};

/// Vectorizes the innermost of `loops`, which are the last of those that `order_by_output` gave,
/// and unrolls those of a table.
ElementwiseLoops vectorize_elementwise(Schedule& sch, const BlockRef& block, Loops loops,
                                       const CpuShape& cpu);

}  // namespace tw
