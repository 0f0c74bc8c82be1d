#pragma once

#include "rules/normalize.h"

namespace tw {

/// (batch..., panel, terms..., column in the panel), of the axes that `operand` uses.
IndexMap panel_layout(const Stage& stage, const Expr& operand, const TileShape& tile);

/// Copies the operands that a contraction loads as vectors into panels of one tile's width, laid
/// out in the order of reading. An operand that is already laid out well enough stays.
/// Returns the blocks that need no more scheduling: the copies, and those inlined into them.
std::vector<BlockRef> pack_operands(Schedule& sch, const TiledReduction& tiled,
                                    const TileShape& tile, const RuleContext& context);

}  // namespace tw
