#pragma once

// One form for all reductions, as in an implicit GEMM. normalize.cpp opens with an example.

#include "rules/context.h"
#include "rules/tile_shape.h"

namespace tw {

/// A reduction, and the element-wise block that alone reads it. Both have the spatial axes
/// (batch..., row, column), and vectors run along the column.
struct TiledReduction {
  BlockRef reduction;
  BlockRef epilogue;
  /// Whether rows share the vectors that they load, as in a matrix product.
  bool is_contraction = false;
  /// The size of what a contraction loads as vectors, over all its batches.
  int64_t operand_bytes = 0;
  TileProblem problem;
  /// Whether each term comes from a tile of its own, so that unrolling would gain nothing.
  bool has_long_steps = false;
  /// Whether the vectors come from memory and are used once, so that it is memory-bound.
  bool streams = false;
  /// Whether an operand runs along the last reduce axis, so that its vectors must be transposed.
  bool transposes = false;
};

/// Puts the reduction's result in registers, and returns the element-wise block that alone reads
/// it. It gets a copying one if it has none. Only a dense one can change its layout.
BlockRef take_epilogue(Schedule& sch, const BlockRef& block, const TileChoices& choices,
                       bool needs_dense = true);

/// How much a reduction takes into its tile. With less, fewer steps can be refused.
enum class Fusion : std::uint8_t {
  RowsAndEpilogue,
  /// Several axes may be flattened into the rows, but the epilogue is a copy.
  Rows,
  None,
};

/// Brings a reduction into the form of a TiledReduction. Absent if a fused epilogue would have to
/// scatter its vectors, and the sum is too short to hide that.
std::optional<TiledReduction> normalize_reduction(Schedule& sch, const BlockRef& block,
                                                  const RuleContext& context,
                                                  Fusion fusion = Fusion::RowsAndEpilogue);

}  // namespace tw
