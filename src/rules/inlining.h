#pragma once

#include "rules/context.h"

namespace tw {

/// Inlines every producer that costs less to recompute than to store. What feeds a contraction
/// stays a stage unless it is a plain load, so that register tiles hold no guards or arithmetic.
/// Nothing is inlined into the `isolated` blocks.
void inline_producers(Schedule& sch, const RuleContext& context, const Blocks& isolated = {});

/// The reverse, for padding that is written inside a contraction: it becomes a stage of its own.
void stage_paddings(Schedule& sch, const RuleContext& context);
/// So does other work on one operand too, and a copy of the output that a sum starts from.
void stage_operands(Schedule& sch, const RuleContext& context);

}  // namespace tw
