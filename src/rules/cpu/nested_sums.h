#pragma once

#include "rules/context.h"

namespace tw {

/// Tiles each matrix product whose terms are scaled sums of integer products, as weights with a
/// scale for each block give. Both sums stay in registers, if the target has the instructions for
/// that to pay. Returns the blocks that need no more scheduling.
Blocks schedule_nested_sums(Schedule& sch, const RuleContext& context);

}  // namespace tw
