#pragma once

#include "rules/context.h"

namespace tw {

/// Applies `rfactor` to each of the blocks whose terms are contiguous in memory, so that it keeps
/// one partial result per vector lane. A long one is first cut into parts for threads. This changes
/// the order of a sum, so it must not look at the target or at any spatial extent.
void factor_reductions(Schedule& sch, const Blocks& blocks, const RuleContext& context);

}  // namespace tw
