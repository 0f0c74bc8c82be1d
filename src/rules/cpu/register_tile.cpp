#include "rules/cpu/register_tile.h"

#include <utility>

#include "ir/usage.h"
#include "rules/cpu/chunks.h"
#include "rules/patterns.h"

namespace tw {
namespace {

void make_register_loops(Schedule& sch, const LoopRef& rows, const LoopRef& vectors,
                         const LoopRef& lanes) {
  sch.unroll(rows);
  sch.unroll(vectors);
  sch.vectorize(lanes);
}

/// Whether the reduce axis that is `depth` from the last slides a window along the rows. Unrolled,
/// its steps would keep each element in a register for the next row, and push out the accumulators.
bool rows_share_elements(const Stage& stage, size_t depth) {
  if (depth >= stage.reduce.size()) return false;
  const Var& tap = stage.reduce[stage.reduce.size() - 1 - depth].var;
  const Var& row = stage.spatial.end()[-2].var;
  return std::ranges::any_of(loads_using(stage.term(), tap), [&](const Expr& load) {
    return uses(load->args.back(), tap) && uses(load->args.back(), row);
  });
}

/// Unrolls the innermost of the `reduce` loops. Returns how many are left.
size_t unroll_steps(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                    const Loops& reduce, const TileChoices& choices) {
  if (tiled.transposes) {
    // As many steps as there are lanes read a square, which is loaded by rows and transposed.
    const Loops steps = sch.split(reduce.back(), {{}, tile.lanes});
    sch.unroll(steps[1]);
    // Short rows end before the hardware follows them, so the next tile's are fetched meanwhile.
    const int64_t row_bytes = tiled.problem.depth * tiled.problem.type.bytes();
    if (tiled.streams && row_bytes <= choices.stream_ahead_bytes)
      sch.annotate(steps[0], "prefetch_stream", row_bytes * tile.columns());
    return 0;
  }
  const Stage stage = stage_of(sch, tiled.reduction);
  // A term with more than a product to it counts as several updates.
  const double extra = arithmetic_in(stage.term()) / choices.plain_term_operations;
  int64_t updates = tile.rows * tile.vectors * (1 + static_cast<int64_t>(extra));
  size_t serial = reduce.size();
  for (; serial > 0 && !tiled.has_long_steps; --serial) {
    const int64_t extent = sch.get(reduce[serial - 1]).range.extent.as_int().value_or(INT32_MAX);
    updates *= std::min<int64_t>(extent, INT32_MAX);
    if (updates > (tiled.is_contraction ? choices.contraction_updates : choices.window_updates))
      break;
    if (tiled.is_contraction && extent > 1 && rows_share_elements(stage, reduce.size() - serial))
      break;
    sch.unroll(reduce[serial - 1]);
  }
  return serial;
}

void schedule_accumulation(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                           const TileChoices& choices) {
  const Loops loops = own_loops(sch, tiled.reduction);
  const size_t spatial = sch.get(tiled.reduction).axes_of(AxisKind::Spatial).size();
  Loops reduce = slice(loops, spatial);
  // Splitting gives a constant extent even where a symbolic one is provably smaller than the tile.
  const Loops rows = sch.split(loops[spatial - 2], {{}, tile.rows});
  const Loops columns = sch.split(loops[spatial - 1], {{}, tile.vectors, tile.lanes});
  Loops outer = {rows[0], columns[0]};
  if (tile.block_terms > 0) {
    const Loops blocks = tiled.has_long_steps ? std::exchange(reduce, {})
                                              : split_off_terms(sch, reduce, tile.block_terms);
    // Rows that lie side by side take a cache line for each term, so they are what must stay near.
    const bool keeps_panel =
        tiled.is_contraction && tiled.problem.row_stride != tiled.problem.type.bytes();
    outer = concat(blocks, keeps_panel ? Loops{columns[0], rows[0]} : outer);
  }
  sch.reorder(concat(concat(outer, reduce), {rows[1], columns[1], columns[2]}));
  make_register_loops(sch, rows[1], columns[1], columns[2]);
  const size_t serial = unroll_steps(sch, tiled, tile, reduce, choices);
  if (tiled.streams && serial > 0)
    sch.annotate(reduce[serial - 1], "prefetch_stream", choices.stream_ahead_bytes);
  sch.decompose_reduction(tiled.reduction, outer[0]);
}

/// A long sum gets a second tile of accumulators, for one chunk.
void schedule_sum(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                  const TileChoices& choices) {
  const std::optional<BlockRef> part =
      tiled.has_long_steps ? std::nullopt : sum_in_chunks(sch, tiled.reduction);
  if (!part) {
    schedule_accumulation(sch, tiled, tile, choices);
    return;
  }
  const LoopRef chunks = own_loops(sch, tiled.reduction).back();
  schedule_accumulation(sch, {.reduction = tiled.reduction, .has_long_steps = true}, tile, choices);
  sch.compute_at(*part, chunks, true);
  TiledReduction inner = tiled;
  inner.reduction = *part;
  schedule_accumulation(sch, inner, tile, choices);
}

}  // namespace

TileLoops tile_reduction(Schedule& sch, const TiledReduction& tiled, const TileShape& tile,
                         const Expr& strip_tiles, const TileChoices& choices) {
  const Loops loops = own_loops(sch, tiled.epilogue);
  const size_t count = loops.size();
  const Loops rows = sch.split(
      loops[count - 2], strip_tiles ? Exprs{{}, strip_tiles, tile.rows} : Exprs{1, {}, tile.rows});
  const Loops strips = concat(slice(loops, 0, count - 2), {rows[0]});
  if (tile.block_terms > 0) {
    // The accumulators wait in memory between blocks of terms, so each sum keeps its order.
    const Loops columns =
        sch.split(loops[count - 1], {{}, tile.block_panels, tile.vectors, tile.lanes});
    sch.reorder(concat({columns[0], rows[1], columns[1], rows[2]}, slice(columns, 2)));
    sch.set_scope(tiled.reduction, 0, "tiles");
    sch.compute_at(tiled.reduction, columns[0], true);
    make_register_loops(sch, rows[2], columns[2], columns[3]);
    schedule_sum(sch, tiled, tile, choices);
    return {strips, {columns[0]}};
  }
  const Loops columns = sch.split(loops[count - 1], {{}, tile.vectors, tile.lanes});
  const Loops tiles = tile.sweeps_panels ? Loops{columns[0], rows[1]} : Loops{rows[1], columns[0]};
  sch.reorder(concat(tiles, {rows[2], columns[1], columns[2]}));
  sch.compute_at(tiled.reduction, tiles[1], true);
  make_register_loops(sch, rows[2], columns[1], columns[2]);
  schedule_sum(sch, tiled, tile, choices);
  if (tiled.is_contraction && choices.prefetches_results)
    sch.annotate(rows[1], "prefetch_ahead", 1);
  // A tile of one vector is bound by its loads already.
  const bool has_time =
      tile.vectors > 1 && tiled.problem.rows < choices.tiles_that_hide_fetching * tile.rows;
  if (tile.sweeps_panels && choices.prefetches_panels && has_time)
    sch.annotate(rows[1], "prefetch_next", 1);
  return {strips, tiled.is_contraction ? slice(tiles, 0, tile.sweeps_panels ? 1 : 0) : tiles};
}

}  // namespace tw
