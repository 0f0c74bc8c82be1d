#pragma once

#include "schedule/schedule.h"
#include "target/target.h"

namespace tw {

/// Whether work of about this many element operations is worth waking other threads for.
bool is_worth_threads(double work, const Target& target);

/// Makes one parallel loop of as many of these nested loops, from the outermost, as it takes to
/// give every thread several tasks. Returns the loop that the innermost of them is now part of.
LoopRef share_among_threads(Schedule& sch, const Loops& loops, double work, const Target& target);

}  // namespace tw
