#pragma once

// Vectors for a stage that is no reduction. vectors.cpp opens with examples.

#include "rules/context.h"

namespace tw {

struct ElementwiseLoops {
  /// The loops that remain outside, to share among threads.
  Loops tasks;
  /// The loop that steps by one vector of `lanes` elements.
  std::optional<LoopRef> step;
  int64_t lanes = 1;
};

/// Vectorizes one of `loops`, which are the last of those that `order_by_output` gave, and unrolls
/// those of a table.
ElementwiseLoops vectorize_elementwise(Schedule& sch, const BlockRef& block, Loops loops,
                                       const RuleContext& context);

/// Vectorizes the last of these innermost loops. If that gathers what lies along another of them,
/// a square of the two is read at once, and transposed.
void vectorize_lanes(Schedule& sch, const BlockRef& block, const Loops& loops);

}  // namespace tw
