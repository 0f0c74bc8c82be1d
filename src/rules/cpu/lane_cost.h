#pragma once

// What one instance of a block costs in scalar code, and as a lane of a vector.

#include "rules/context.h"

namespace tw {

struct LaneCost {
  double scalar = 0;
  /// Of work that all lanes share one instruction for, and of lanes that are moved one by one.
  double shared = 0;
  double own = 0;

  double per_lane(int64_t lanes) const { return shared / static_cast<double>(lanes) + own; }
};

/// If the lanes are iterations of `loop`. `is_chained`: whether its steps wait for each other.
LaneCost lane_cost(const Schedule& sch, const BlockRef& block, const LoopRef& loop, bool is_chained,
                   const LastRuleChoices& choices);

}  // namespace tw
