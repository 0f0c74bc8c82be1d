#include <cmath>
#include <utility>

#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/gpu/rules.h"
#include "rules/inlining.h"
#include "rules/normalize.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// The threads of a block form a square of this side.
constexpr int64_t kSide = 16;
/// A thread's rows and columns come in runs that one load from shared memory can fetch.
constexpr int64_t kRun = 4;

struct BlockTile {
  /// Of one thread.
  int64_t rows = 1;
  int64_t columns = 1;
  /// The terms whose operands are staged at once.
  int64_t depth = 8;
};

/// Each step costs a thread its multiply-adds and its loads from shared memory, and each block
/// takes a turn on one of the multiprocessors.
BlockTile choose_tile(const TileProblem& problem, int64_t batches, const Gpu& gpu,
                      const GpuChoices& choices) {
  BlockTile best;
  double lowest = INFINITY;
  for (const int64_t rows : {1, 2, 4, 8}) {
    for (const int64_t columns : {1, 2, 4, 8}) {
      if (rows * columns * problem.type.bytes() > 256) continue;
      const double blocks = static_cast<double>(batches) *
                            static_cast<double>(ceil_div(problem.rows, rows * kSide)) *
                            static_cast<double>(ceil_div(problem.columns, columns * kSide));
      const double cost =
          std::max(blocks / static_cast<double>(choices.multiprocessors), 1.0) *
          static_cast<double>(rows * columns + choices.load_cost * (rows + columns) +
                              choices.step_cost);
      if (cost >= lowest) continue;
      best = {rows, columns};
      lowest = cost;
    }
  }
  const int64_t bytes = (best.rows + best.columns) * kSide * 16 * std::max(problem.type.bytes(), 4);
  const bool wastes_little = round_up(problem.depth, 16) - problem.depth <= problem.depth / 8;
  // A shallower tile of the narrowest kind would leave half the threads nothing to copy.
  if (std::min(best.rows, best.columns) == 1 || (wastes_little && bytes * 2 <= gpu.shared_bytes))
    best.depth = 16;
  return best;
}

/// Copies each operand to a buffer indexed by (batch..., term, row or column). A constant whose own
/// layout would not coalesce is laid out like that beforehand, by a block that goes to `packs`.
Blocks stage_operands(Schedule& sch, const BlockRef& block, const std::vector<Buffer>& constants,
                      Blocks& packs) {
  const Stage stage = stage_of(sch, block);
  const std::vector<Axis> axes = concat(stage.spatial, stage.reduce);
  const size_t count = axes.size();
  Blocks copies;
  for (const Expr& load : loads_using(stage.term(), axes.back().var)) {
    if (uses(load, axes[count - 3].var) == uses(load, axes[count - 2].var)) continue;
    const size_t side = uses(load, axes[count - 3].var) ? count - 3 : count - 2;
    const auto layout = [&](const Exprs& given) {
      Exprs indices;
      for (size_t i = 0; i + 3 < count; ++i) {
        if (uses(load, axes[i].var)) indices.push_back(given[i]);
      }
      return concat(indices, {given.back(), given[side]});
    };
    Buffer source = load->buffer;
    const auto copy_to = [&](const std::string& scope) {
      return sch.reindex_cache_read(block, index_of(sch.reads(block), source), scope, layout);
    };
    if (contains(constants, source) && source.size().as_int() &&
        first_step(load, axes[side].var, axes) != 1 &&
        first_step(load, axes.back().var, axes) != 1) {
      source = sch.writes(packs.emplace_back(copy_to("global")))[0];
    }
    copies.push_back(copy_to("shared"));
  }
  return copies;
}

/// A whole chain of element-wise work joins the copy to shared memory, which saves launches.
void absorb_chain(Schedule& sch, const BlockRef& copy, const Blocks& packs,
                  const RuleContext& context) {
  const auto can_move = [&](const BlockRef& block) {
    return is_unscheduled(sch, block) && !contains(packs, block);
  };
  while (!absorb_producers(sch, copy, can_move, context).empty()) continue;
}

/// Pads the product to whole tiles, so that only the copies and the epilogue have guards.
void pad_to_tiles(Schedule& sch, const TiledReduction& tiled, const BlockTile& tile,
                  Blocks& copies) {
  std::vector<int64_t> multiples(sch.get(tiled.reduction).axes.size() - 3, 1);
  sch.pad_einsum(tiled.reduction,
                 concat(multiples, {tile.rows * kSide, tile.columns * kSide, tile.depth}));
  for (BlockRef& copy : copies) {
    const BlockRef reader = sch.get_consumers(copy).at(0);
    if (reader == tiled.reduction) continue;
    sch.compute_inline(std::exchange(copy, reader));
    sch.set_scope(copy, 0, "shared");
  }
  if (const BlockRef reader = sch.get_consumers(tiled.reduction).at(0); reader != tiled.epilogue)
    sch.compute_inline(reader);
}

struct TileParts {
  /// Each has the loop for rows, then that for columns.
  Loops tiles;
  Loops threads;
  Loops registers;
};

/// Neighbouring threads get neighbouring runs, which avoids bank conflicts.
TileParts split_tile(Schedule& sch, const Loops& loops, const BlockTile& tile) {
  TileParts parts;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t own = i == 0 ? tile.rows : tile.columns;
    const int64_t run = std::min(own, kRun);
    const Loops pieces = sch.split(loops[i], {{}, own / run, kSide, run});
    parts.tiles.push_back(pieces[0]);
    parts.threads.push_back(pieces[2]);
    parts.registers.insert(parts.registers.end(), {pieces[1], pieces[3]});
  }
  return parts;
}

void bind_square(Schedule& sch, const Loops& threads, const Loops& unrolled) {
  sch.bind(threads[0], "threadIdx.y");
  sch.bind(threads[1], "threadIdx.x");
  for (const LoopRef& loop : unrolled) sch.unroll(loop);
}

/// A cooperative fetch: all threads fill the tile, and their reads of the source coalesce.
void schedule_copy(Schedule& sch, const BlockRef& copy, const LoopRef& step) {
  sch.compute_at(copy, step, true);
  const Stage stage = stage_of(sch, copy);
  const Loops loops = own_loops(sch, copy);
  const Exprs loads = loads_in(stage.value);
  const auto loop_of = [&](const Var& axis) {
    return loops.at(index_of(axis_vars(stage.spatial), axis));
  };
  const Var term = stage.indices.end()[-2];
  const Var side = stage.indices.back();
  const bool follows_terms = !loads.empty() && first_step(loads[0], side, stage.spatial) != 1;
  const Loops inner =
      follows_terms ? Loops{loop_of(side), loop_of(term)} : Loops{loop_of(term), loop_of(side)};
  sch.reorder(
      concat(filter(loops, [&](const LoopRef& loop) { return !contains(inner, loop); }), inner));
  const Loops parts = sch.split(sch.fuse(inner), {{}, kSide, kSide});
  sch.reorder({parts[1], parts[2], parts[0]});
  bind_square(sch, slice(parts, 1), {parts[0]});
}

}  // namespace

Objection tile_contraction(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const GpuChoices& choices = context.choices.gpu;
  const Stage stage = stage_of(sch, block);
  if (!stage.is_dense() || stage.reduce.empty()) return "it does not fill its buffer with sums";
  if (!std::ranges::all_of(sch.get_consumers(block),
                           [&](const BlockRef& each) { return is_unscheduled(sch, each); }))
    return "a reader already has a launch";
  stage_paddings(sch, context);
  // The source must not depend on the CPU that writes it.
  const Target neutral{.gpu = context.target.gpu};
  const std::optional<TiledReduction> normal =
      normalize_reduction(sch, block, {neutral, context.choices, context.constants, context.log});
  if (!normal || !normal->is_contraction) return "no rows share an operand";
  const TiledReduction& tiled = *normal;
  TileProblem problem = tiled.problem;
  const Loops loops = own_loops(sch, tiled.epilogue);
  const Loops batch = slice(loops, 0, loops.size() - 2);
  if (!sch.get(loops[batch.size()]).range.extent.as_int()) problem.rows = choices.open_extent;
  if (!sch.get(loops.back()).range.extent.as_int()) problem.columns = choices.open_extent;
  if (std::min({problem.rows, problem.columns, problem.depth}) < choices.smallest_contraction)
    return "it is too thin to gain from shared memory";
  const BlockTile tile =
      choose_tile(problem, min_trip_count(sch, batch), *context.target.gpu, choices);

  merge_reduce_axes(sch, block);
  Blocks packs;
  Blocks copies = stage_operands(sch, block, context.constants, packs);
  if (copies.size() > 2) return "it has more than two operands";
  pad_to_tiles(sch, tiled, tile, copies);
  for (const BlockRef& copy : copies) absorb_chain(sch, copy, packs, context);

  const TileParts stores = split_tile(sch, slice(loops, batch.size()), tile);
  sch.reorder(concat(concat(stores.tiles, stores.threads), stores.registers));
  sch.compute_at(block, stores.tiles[1], true);
  bind_square(sch, stores.threads, stores.registers);

  const Loops own = slice(own_loops(sch, block), batch.size());
  const TileParts sums = split_tile(sch, own, tile);
  const Loops terms = sch.split(own.back(), {{}, tile.depth});
  const Loops inner = concat({terms[1]}, sums.registers);
  sch.reorder(concat(concat(sums.tiles, {terms[0]}), concat(sums.threads, inner)));
  bind_square(sch, sums.threads, inner);
  for (const BlockRef& copy : copies) schedule_copy(sch, copy, terms[0]);
  sch.decompose_reduction(block, terms[0]);
  sch.bind(sch.fuse(concat(batch, stores.tiles)), "blockIdx.x");
  context.chose(sch, block,
                fmt::format("contraction in tiles of {} x {} x {}", tile.rows * kSide,
                            tile.columns * kSide, tile.depth));
  return {};
}

}  // namespace tw
