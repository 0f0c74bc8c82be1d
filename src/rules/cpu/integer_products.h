#pragma once

#include "rules/context.h"
#include "target/intrinsics.h"

namespace tw {

/// Gives each sum of products of narrow integers the best instruction in the target's table. From
/// there on it is tiled like any other contraction or window, with words for its elements. Returns
/// the new blocks that only prepare constants, and so need no more scheduling.
Blocks group_integer_products(Schedule& sch, const RuleContext& context);

/// The row of the table that performs this dot product, if the target has one.
std::optional<DotInstruction> instruction_for(Op dot, const Target& target);

}  // namespace tw
