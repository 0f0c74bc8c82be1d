#pragma once

#include "rules/normalize.h"

namespace tw {

/// Copies the operands that a contraction loads as vectors into panels of one tile's width, laid
/// out in the order of reading. An operand that is already laid out well enough stays.
/// Returns the blocks that need no more scheduling: the copies, and those inlined into them.
std::vector<BlockRef> pack_operands(Schedule& sch, const TiledReduction& tiled,
                                    const TileShape& tile, const RuleContext& context);

}  // namespace tw
