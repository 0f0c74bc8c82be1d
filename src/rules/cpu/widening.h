#pragma once

// Narrow weights are packed as they are, and widened in each call. If that takes one instruction,
// or few rows share a weight, the micro-kernel does it. Otherwise each panel is widened into a
// buffer of the thread's own, just before the tiles that read it.

#include "rules/cpu/register_tile.h"

namespace tw {

bool widens_by_panels(const Stage& stage, const TiledReduction& tiled, const RuleContext& context);

/// Comes after packing. Returns the block that widens.
BlockRef stage_wide_panels(Schedule& sch, const TiledReduction& tiled, const TileShape& tile);
/// Comes after tiling.
void widen_in_loop(Schedule& sch, const BlockRef& widening, const LoopRef& panels,
                   const TileShape& tile);

}  // namespace tw
