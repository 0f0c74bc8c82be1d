#pragma once

#include "rules/context.h"

namespace tw {

/// Makes one parallel loop of as many of these nested loops, from the outermost, as it takes to
/// give every thread several tasks, unless their `cycles` are sure to be too few. Returns the loop
/// that the innermost of them is now part of.
LoopRef share_among_threads(Schedule& sch, const Loops& loops, double cycles,
                            const RuleContext& context);

}  // namespace tw
