#pragma once

#include "rules/normalize.h"

namespace tw {

/// The problem that a tile is to be chosen for: just one block, if the depth is to be blocked.
TileProblem within_depth_block(TileProblem problem, const RuleContext& context);

/// The tile, with its depth blocked if running each tile through all its terms would leave the
/// caches: a long panel is then read again from memory for each tile of rows, and a tile that walks
/// down the columns of a wide array uses a few lines of every page. No bit depends on this.
TileShape with_depth_blocks(TileShape tile, const Schedule& sch, const TiledReduction& tiled,
                            const RuleContext& context);

}  // namespace tw
