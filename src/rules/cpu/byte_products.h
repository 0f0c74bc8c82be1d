#pragma once

#include "rules/context.h"

namespace tw {

/// Tiles each matrix product whose terms are scaled dot products of bytes, as quantised weights
/// give. Both sums stay in registers, and the inner one becomes the intrinsic "dot_bytes". Returns
/// the blocks that need no more scheduling.
Blocks schedule_byte_products(Schedule& sch, const RuleContext& context);

}  // namespace tw
