#pragma once

// The micro-kernel, and the loops that step it over the rows and columns of the result.

#include "rules/normalize.h"

namespace tw {

/// The loops of an epilogue, once its rows and columns are split.
struct TileLoops {
  Loops batch;
  /// A group of row tiles whose operands stay in cache.
  LoopRef strip;
  /// Steps by one tile's columns, if that loop comes right inside the strip.
  std::optional<LoopRef> panel;
};

/// Splits the epilogue's own loops, and accumulates each tile in registers just before the
/// epilogue stores it. `strip_rows` is a multiple of the tile's rows, or 0 for a single strip.
TileLoops tile_reduction(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                         int64_t strip_rows);

}  // namespace tw
