#pragma once

// A float sum that takes its terms one by one loses accuracy as it grows: over two million terms,
// the last ones are rounded to a tenth of their size. So a long sum restarts at fixed indices:
//
//   for k in range(n):           for c in range(ceildiv(n, 1024)):
//       y += x[k]          =>        part = 0
//                                    for k in range(min(1024, n - c * 1024)):
//                                        part += x[c * 1024 + k]
//                                    y += part
//
// This changes bits, so it looks only at the sum's own extents, and every rule must apply it.

#include "schedule/schedule.h"

namespace tw {

/// If the block is a float sum whose extents are long or symbolic, leaves it adding up chunks in
/// the last of its loops, and returns the block that sums one chunk. The caller moves it there.
std::optional<BlockRef> sum_in_chunks(Schedule& sch, const BlockRef& block);

/// Leaves in `loops` an innermost part of at most so many iterations: whole loops, and a piece of
/// the next. Returns the loops around that.
Loops split_off_terms(Schedule& sch, Loops& loops, int64_t most);

}  // namespace tw
