#include "rules/cpu/nested_sums.h"

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/cpu/integer_products.h"
#include "rules/cpu/register_tile.h"
#include "rules/cpu/threads.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// A sum of dot products of words for each (group, row, column), whose reader sums over the groups.
bool is_inner_sum(const Schedule& sch, const BlockRef& block) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || !is_dot(stage->term().op()) || stage->spatial.size() != 3 ||
      stage->reduce.size() != 1)
    return false;
  const Blocks readers = sch.get_consumers(block);
  const std::optional<Stage> sums =
      readers.size() == 1 ? match_stage(sch.get(readers[0])) : std::nullopt;
  return sums && sums->reduce.size() == 1 && sums->is_dense() &&
         uses(stage->term(), stage->spatial.back().var) && sums->spatial.size() == 2 &&
         loads_of(sums->term(), stage->buffer) ==
             Exprs{stage->buffer[axis_vars(concat(sums->reduce, sums->spatial))]};
}

/// Each result needs two registers, one for each sum, and each vector of columns needs one more.
/// Two vectors are the fewest that keep the broadcasts of the rows from being the bottleneck.
///
/// On x86 without VNNI, unpacking a group's weights takes as long as their products with the few
/// rows that fit. There a group is unpacked once for a whole strip, whose rows take it in turn, and
/// the outer sums wait in memory.
TileShape choose_tile(const Expr& rows, const Expr& columns, const RuleContext& context) {
  constexpr int64_t kSpareRegisters = 2;
  constexpr int64_t kSingleRowColumns = 32;
  constexpr int64_t kManyStripRows = 36;
  const CpuShape& cpu = context.cpu();
  TileShape tile{.lanes = lanes_for_length(estimate(columns), kInt32, cpu), .sweeps_panels = true};
  tile.vectors = std::max<int64_t>(kSingleRowColumns / tile.lanes, 1);
  if (rows.as_int() == 1) return tile;
  if (instruction_for(Op::DotSmallBytes, context.target) &&
      !instruction_for(Op::DotBytes, context.target)) {
    tile.block_terms = tile.block_panels = 1;
    // Each word of a row is taken apart once for all vectors, and a few rows cannot repay the
    // spills.
    if (estimate(rows) >= kManyStripRows &&
        Analyzer().prove_equal(columns % (2 * tile.columns()), 0))
      tile.vectors *= 2;
    return tile;
  }
  tile.vectors = 2;
  const int64_t most = std::min(
      (cpu.vector_registers - kSpareRegisters - tile.vectors) / (2 * tile.vectors), estimate(rows));
  tile.rows = std::max<int64_t>(most, 1);
  for (int64_t height = most; 2 * height > most; --height) {
    if (!Analyzer().prove_equal(rows % height, 0)) continue;
    tile.rows = height;
    break;
  }
  return tile;
}

/// For how many groups in a row some factor stays the same, as a block's scale does. In a loop over
/// just those, it is decoded once.
int64_t period_of_factors(const Stage& sums) {
  const Axis& group = sums.reduce[0];
  int64_t period = 1;
  walk(sums.term(), [&](const Expr& part) {
    if (part.op() == Op::FloorDiv && part.arg(0) == group.var)
      period = std::max(period, part.arg(1).as_int().value_or(1));
  });
  return (group.domain.extent % period).as_int() == 0 ? period : 1;
}

/// Moves the block into `loop` and into registers. Returns its loops, the column split in two.
Loops move_to_registers(Schedule& sch, const BlockRef& block, const LoopRef& loop,
                        const TileShape& tile) {
  sch.compute_at(block, loop, true);
  sch.set_scope(block, 0, "local");
  const size_t column = sch.get(block).axes_of(AxisKind::Spatial).size() - 1;
  sch.split(own_loops(sch, block)[column], {{}, tile.vectors, tile.lanes});
  return own_loops(sch, block);
}

/// `step` is the loop just around a tile's terms, and `group` the one over the groups.
void schedule_dots(Schedule& sch, const BlockRef& dots, const LoopRef& group, const LoopRef& step,
                   const TileShape& tile, const RuleContext& context) {
  const Blocks producers = sch.get_producers(dots);
  // Group, row, three for the column, word.
  const Loops loops = move_to_registers(sch, dots, step, tile);
  const LoopRef& word = loops[5];
  const Loops rows = sch.split(loops[1], {{}, tile.rows});
  sch.reorder({rows[0], loops[2], word, rows[1], loops[3], loops[4]});
  for (const BlockRef& producer : producers) {
    // What the rows read is ready long before.
    const Stage stage = stage_of(sch, dots);
    if (loads_using(stage.term(), stage.spatial.back().var)[0]->buffer != sch.writes(producer)[0])
      continue;
    context.attempt(sch, producer, "unpack it in registers", [&] {
      const Loops own = move_to_registers(sch, producer, step == group ? word : group, tile);
      for (const LoopRef& loop : {own[1], own[own.size() - 2]}) sch.unroll(loop);
      sch.vectorize(own.back());
    });
  }
  for (const LoopRef& loop : {word, rows[1], loops[3]}) sch.unroll(loop);
  sch.vectorize(loops[4]);
  sch.decompose_reduction(dots, word);
}

Objection schedule_product(Schedule& sch, const BlockRef& dots, const RuleContext& context,
                           Blocks& done) {
  const BlockRef sums = sch.get_consumers(dots)[0];
  const double cycles = instances(sch, dots) / context.cpu().vector_bytes;
  const Exprs extents = axis_extents(stage_of(sch, sums).spatial);
  const int64_t period = period_of_factors(stage_of(sch, sums));
  const TiledReduction tiled{.reduction = sums,
                             .epilogue = take_epilogue(sch, sums, context.choices.tiles, false),
                             .is_contraction = true,
                             .has_long_steps = true};
  if (extents_of(sch, own_loops(sch, tiled.epilogue)) != extents)
    return "its epilogue has another shape";
  const TileChoices& choices = context.choices.tiles;
  const TileShape tile = choose_tile(extents[0], extents[1], context);
  const bool has_strips = tile.block_terms > 0;
  context.chose(sch, dots,
                fmt::format("products of bytes, in tiles of {} x {}", tile.rows, tile.columns()));
  const TileLoops tiles = tile_reduction(
      sch, tiled, tile, has_strips ? Expr(choices.rows_per_unpacking) : Expr(), choices);
  // The last three are the tile's. A strip has its panel and its rows between those and the group.
  const Loops around = sch.get_loops(tiled.reduction);
  LoopRef group = around.end()[has_strips ? -6 : -4];
  const bool has_one_row = extents[0].as_int() == 1;
  if (has_one_row && period > 1) group = sch.split(group, {{}, period})[1];
  if (has_strips || has_one_row)
    sch.annotate(group, "prefetch_stream",
                 has_one_row ? choices.stream_block_bytes : choices.stream_ahead_bytes);
  schedule_dots(sch, dots, group, has_strips ? around.end()[-4] : group, tile, context);
  const LoopRef panels =
      share_among_threads(sch, concat(tiles.strips, tiles.tiles), cycles, context);
  for (const Stmt& block : blocks_in(sch.get(panels).body)) done.push_back({block.as<Block>()->id});
  return {};
}

}  // namespace

Blocks schedule_nested_sums(Schedule& sch, const RuleContext& context) {
  Blocks done;
  for (const BlockRef& dots :
       filter(sch.get_blocks(), [&](const BlockRef& block) { return is_inner_sum(sch, block); })) {
    context.attempt(sch, dots, "tile it",
                    [&] { return schedule_product(sch, dots, context, done); });
  }
  return done;
}

}  // namespace tw
