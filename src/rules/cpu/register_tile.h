#pragma once

// The micro-kernel, and the loops that step it over the rows and columns of the result.

#include "rules/normalize.h"

namespace tw {

/// The loops of an epilogue, once its rows and columns are split.
struct TileLoops {
  /// Those of the batch, and then the one over strips: groups of tiles whose operands stay in
  /// cache.
  Loops strips;
  /// The loops over tiles that come next, as far as threads can share them.
  Loops tiles;
};

/// Splits the epilogue's own loops, and accumulates each tile in registers just before the
/// epilogue stores it. A strip is `strip_tiles` high, or has all rows if that is null.
TileLoops tile_reduction(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                         const Expr& strip_tiles, const TileChoices& choices);

}  // namespace tw
