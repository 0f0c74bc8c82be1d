#pragma once

#include "rules/context.h"
#include "target/intrinsics.h"

namespace tw {

/// The sums of int32 products.
Blocks integer_products_in(const Schedule& sch);

/// Gives each of those whose operands are narrow the best instruction in the target's table. From
/// there on it is tiled like any other contraction or window, with words for its elements. Returns
/// the new blocks that only prepare constants, and so need no more scheduling.
Blocks group_integer_products(Schedule& sch, const Blocks& products, const RuleContext& context);

/// The row of the table that performs this dot product, if the target has one.
std::optional<DotInstruction> instruction_for(Op dot, const Target& target);

}  // namespace tw
