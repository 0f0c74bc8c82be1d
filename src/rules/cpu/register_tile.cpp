#include "rules/cpu/register_tile.h"

#include "rules/cpu/chunks.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// Reduce loops are unrolled, from the innermost, while the body has at most this many updates.
constexpr int64_t kMaxUnrolledContraction = 96;
constexpr int64_t kMaxUnrolledWindow = 200;

/// Far enough ahead to hide the latency of memory, and near enough for the first-level cache.
constexpr int64_t kStreamAheadBytes = 4096;

void make_register_loops(Schedule& sch, const LoopRef& rows, const LoopRef& vectors,
                         const LoopRef& lanes) {
  sch.unroll(rows);
  sch.unroll(vectors);
  sch.vectorize(lanes);
}

void schedule_accumulation(Schedule& sch, const TiledReduction& tiled, const TileShape& tile) {
  const Loops loops = own_loops(sch, tiled.reduction);
  const size_t spatial = sch.get(tiled.reduction).axes_of(AxisKind::Spatial).size();
  const Loops reduce = slice(loops, spatial);
  // Splitting gives a constant extent even where a symbolic one is provably smaller than the tile.
  const Loops rows = sch.split(loops[spatial - 2], {{}, tile.rows});
  const Loops columns = sch.split(loops[spatial - 1], {{}, tile.vectors, tile.lanes});
  sch.reorder(concat(concat({rows[0], columns[0]}, reduce), {rows[1], columns[1], columns[2]}));
  make_register_loops(sch, rows[1], columns[1], columns[2]);
  int64_t updates = tile.rows * tile.vectors;
  size_t serial = reduce.size();
  for (; serial > 0 && !tiled.has_long_steps; --serial) {
    const int64_t extent = sch.get(reduce[serial - 1]).range.extent.as_int().value_or(INT32_MAX);
    updates *= std::min<int64_t>(extent, INT32_MAX);
    if (updates > (tiled.is_contraction ? kMaxUnrolledContraction : kMaxUnrolledWindow)) break;
    sch.unroll(reduce[serial - 1]);
  }
  if (tiled.streams && serial > 0)
    sch.annotate(reduce[serial - 1], "prefetch_stream", kStreamAheadBytes);
  sch.decompose_reduction(tiled.reduction, rows[0]);
}

/// A long sum gets a second tile of accumulators, for one chunk.
void schedule_sum(Schedule& sch, const TiledReduction& tiled, const TileShape& tile) {
  const std::optional<BlockRef> part =
      tiled.has_long_steps ? std::nullopt : sum_in_chunks(sch, tiled.reduction);
  if (!part) {
    schedule_accumulation(sch, tiled, tile);
    return;
  }
  const LoopRef chunks = own_loops(sch, tiled.reduction).back();
  schedule_accumulation(sch, {.reduction = tiled.reduction, .has_long_steps = true}, tile);
  sch.compute_at(*part, chunks, true);
  TiledReduction inner = tiled;
  inner.reduction = *part;
  schedule_accumulation(sch, inner, tile);
}

}  // namespace

TileLoops tile_reduction(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                         int64_t strip_rows) {
  const Loops loops = own_loops(sch, tiled.epilogue);
  const size_t count = loops.size();
  const Loops rows =
      sch.split(loops[count - 2], strip_rows == 0 ? Exprs{1, {}, tile.rows}
                                                  : Exprs{{}, strip_rows / tile.rows, tile.rows});
  const Loops columns = sch.split(loops[count - 1], {{}, tile.vectors, tile.lanes});
  const Loops tiles = tile.sweeps_panels ? Loops{columns[0], rows[1]} : Loops{rows[1], columns[0]};
  sch.reorder(concat(tiles, {rows[2], columns[1], columns[2]}));
  sch.compute_at(tiled.reduction, tiles[1], true);
  make_register_loops(sch, rows[2], columns[1], columns[2]);
  schedule_sum(sch, tiled, tile);
  if (tiled.is_contraction) sch.annotate(rows[1], "prefetch_ahead", 1);
  if (tile.sweeps_panels) sch.annotate(rows[1], "prefetch_next", 1);
  return {slice(loops, 0, count - 2), rows[0],
          tile.sweeps_panels ? std::optional(columns[0]) : std::nullopt};
}

}  // namespace tw
