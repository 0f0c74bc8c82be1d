#include <cmath>
#include <utility>

#include "arith/estimate.h"
#include "ir/gpu_hints.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/gpu/tiles.h"
#include "rules/inlining.h"
#include "rules/normalize.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// A tile's sides are multiples of this, so that each of 256 threads has a part.
constexpr int64_t kSide = 16;

struct BlockTile {
  int64_t rows = kSide;
  int64_t columns = kSide;
  /// The terms whose operands are staged at once.
  int64_t depth = 8;
  ThreadGrid grid;
};

/// Each step costs a thread its multiply-adds and its loads from shared memory, and each block
/// takes a turn on one of the multiprocessors.
BlockTile choose_tile(const TileProblem& problem, int64_t batches,
                      const MatrixInstruction* instruction, const RuleContext& context) {
  const GpuChoices& choices = context.choices.gpu;
  BlockTile best;
  double lowest = INFINITY;
  // A warp's instruction has 16 rows and 8 columns, and the 8 warps stand 2 by 4.
  const int64_t least = instruction != nullptr ? 2 : 1;
  for (int64_t rows = least; rows <= 8; rows *= 2) {
    for (int64_t columns = least; columns <= 8; columns *= 2) {
      if (rows * columns * problem.type.bytes() > 256) continue;
      const double blocks = static_cast<double>(batches) *
                            static_cast<double>(ceil_div(problem.rows, rows * kSide)) *
                            static_cast<double>(ceil_div(problem.columns, columns * kSide));
      const double cost =
          std::max(blocks / static_cast<double>(context.target.gpu->multiprocessors), 1.0) *
          static_cast<double>(rows * columns + choices.load_cost * (rows + columns) +
                              choices.step_cost);
      if (cost >= lowest) continue;
      best = {rows * kSide, columns * kSide};
      lowest = cost;
    }
  }
  if (instruction != nullptr)
    return {best.rows, best.columns, 2 * instruction->depth, {4, 16, 4, instruction}};
  const int64_t bytes = (best.rows + best.columns) * 16 * std::max(problem.type.bytes(), 4);
  const bool wastes_little = round_up(problem.depth, 16) - problem.depth <= problem.depth / 8;
  // A shallower tile of the narrowest kind would leave half the threads nothing to copy.
  if (std::min(best.rows, best.columns) == kSide ||
      (wastes_little && bytes * 2 <= context.target.gpu->shared_bytes))
    best.depth = 16;
  return best;
}

/// For a block whose last two spatial axes are the rows and the columns.
const MatrixInstruction* instruction_for(const Schedule& sch, const Stage& stage, const Gpu& gpu) {
  Exprs factors = stage.factors();
  if (uses(factors[0], stage.spatial.back().var)) std::swap(factors[0], factors[1]);
  const MatrixInstruction* found =
      find_matrix_instruction(gpu, operand_type(sch, factors[0]), operand_type(sch, factors[1]));
  return found != nullptr && found->sum == stage.buffer->type ? found : nullptr;
}

/// Copies each operand to a buffer indexed by the batch, the term, and the row or the column. A
/// constant whose own layout would not coalesce is laid out like that beforehand, by a block that
/// goes to `packs`.
Blocks stage_operands(Schedule& sch, const BlockRef& block, const MatrixInstruction* instruction,
                      const std::vector<Buffer>& constants, Blocks& packs) {
  const Stage stage = stage_of(sch, block);
  const std::vector<Axis> axes = concat(stage.spatial, stage.reduce);
  const size_t count = axes.size();
  const Var& term = axes.back().var;
  const auto has_one_side = [&](const Expr& e) {
    return uses(e, term) && uses(e, axes[count - 3].var) != uses(e, axes[count - 2].var);
  };
  Exprs operands;
  for (const Expr& factor : stage.factors())
    operands = concat(operands, has_one_side(factor) ? Exprs{factor} : loads_in(factor));
  Blocks copies;
  for (const Expr& operand : filter(operands, has_one_side)) {
    const size_t side = uses(operand, axes[count - 3].var) ? count - 3 : count - 2;
    // Tensor cores want their terms side by side, but can turn 16-bit ones as they load them.
    const Expr source = main_source(sch, operand);
    const bool has_terms_last =
        instruction != nullptr &&
        (instruction->left.bits != 16 || !source || first_step(source, axes[side].var, axes) != 1);
    const auto layout = [&](const Exprs& given) {
      Exprs indices;
      for (size_t i = 0; i + 3 < count; ++i) {
        if (uses(operand, axes[i].var)) indices.push_back(given[i]);
      }
      return concat(indices, has_terms_last ? Exprs{given[side], given.back()}
                                            : Exprs{given.back(), given[side]});
    };
    const Exprs loads = loads_in(operand);
    Buffer buffer = loads[0]->buffer;
    const auto position = [&] { return index_of(sch.reads(block), buffer); };
    if (loads.size() == 1 && contains(constants, buffer) && buffer.size().as_int() &&
        sure_loads(operand) == loads && first_step(loads[0], axes[side].var, axes) != 1 &&
        first_step(loads[0], term, axes) != 1) {
      packs.push_back(sch.reindex_cache_read(block, position(), "global", layout));
      buffer = sch.writes(packs.back())[0];
    }
    if (operand.op() == Op::Load) {
      copies.push_back(sch.reindex_cache_read(block, position(), "shared", layout));
    } else {
      sch.set_scope(copies.emplace_back(sch.cache_factor(block, position(), layout)), 0, "shared");
    }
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
  sch.pad_einsum(tiled.reduction, concat(multiples, {tile.rows, tile.columns, tile.depth}));
  for (BlockRef& copy : copies) {
    const BlockRef reader = sch.get_consumers(copy).at(0);
    if (reader == tiled.reduction) continue;
    sch.compute_inline(std::exchange(copy, reader));
    sch.set_scope(copy, 0, "shared");
  }
  if (const BlockRef reader = sch.get_consumers(tiled.reduction).at(0); reader != tiled.epilogue)
    sch.compute_inline(reader);
}

/// An open batch is often 1, so it gets the lowest tile. Other open sizes may fill a GPU.
int64_t likely_extent(const Expr& extent, const GpuChoices& choices) {
  if (const std::optional<int64_t> known = extent.as_int()) return *known;
  if (estimate(extent) == 1) return kSide;
  return extent.op() == Op::Var ? choices.open_extent : std::max(estimate(extent), kSide);
}

}  // namespace

Objection tile_contraction(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const GpuChoices& choices = context.choices.gpu;
  const Gpu& gpu = *context.target.gpu;
  const Stage stage = stage_of(sch, block);
  if (!stage.is_dense() || stage.reduce.empty()) return "it does not fill its buffer with sums";
  if (!std::ranges::all_of(sch.get_consumers(block),
                           [&](const BlockRef& each) { return is_unscheduled(sch, each); }))
    return "a reader already has a launch";
  stage_paddings(sch, context);
  // The source must not depend on the CPU that writes it.
  const Target neutral{.gpu = &gpu};
  const std::optional<TiledReduction> normal =
      normalize_reduction(sch, block, {neutral, context.choices, context.constants, context.log});
  if (!normal || !normal->is_contraction) return "no rows share an operand";
  const TiledReduction& tiled = *normal;
  TileProblem problem = tiled.problem;
  const Loops loops = own_loops(sch, tiled.epilogue);
  const Loops batch = slice(loops, 0, loops.size() - 2);
  problem.rows = likely_extent(sch.get(loops[batch.size()]).range.extent, choices);
  problem.columns = likely_extent(sch.get(loops.back()).range.extent, choices);
  if (std::min({problem.rows, problem.columns, problem.depth}) < choices.smallest_contraction)
    return "it is too thin to gain from shared memory";

  merge_reduce_axes(sch, block);
  const MatrixInstruction* instruction = instruction_for(sch, stage_of(sch, block), gpu);
  const BlockTile tile = choose_tile(problem, min_trip_count(sch, batch), instruction, context);
  Blocks packs;
  Blocks copies = stage_operands(sch, block, instruction, context.constants, packs);
  if (copies.size() > 2) return "it has more than two operands";
  pad_to_tiles(sch, tiled, tile, copies);
  for (const BlockRef& copy : copies) absorb_chain(sch, copy, packs, context);

  const std::array sides = {tile.rows, tile.columns};
  const DealtLoops stores = deal_tile(sch, loops[batch.size()], loops.back(), sides, tile.grid);
  sch.reorder(concat(concat(stores.tiles, stores.threads), stores.registers));
  sch.compute_at(block, stores.tiles[1], true);
  bind_threads(sch, stores.threads, stores.registers);

  const Loops own = slice(own_loops(sch, block), batch.size());
  const DealtLoops sums = deal_tile(sch, own[0], own[1], sides, tile.grid);
  const Loops terms = sch.split(own.back(), {{}, tile.depth});
  multiply_tiles(sch, concat(sums.tiles, {terms[0]}), sums, terms[1], tile.grid);
  for (const BlockRef& copy : copies) {
    sch.compute_at(copy, terms[0], true);
    fetch_together(sch, copy, tile.grid, gpu);
  }
  sch.decompose_reduction(block, terms[0]);
  ask_for_prefetch(sch, terms[0], gpu);
  sch.bind(sch.fuse(concat(batch, stores.tiles)), "blockIdx.x");
  context.chose(sch, block,
                fmt::format("contraction in tiles of {} x {} x {}{}", tile.rows, tile.columns,
                            tile.depth, instruction != nullptr ? ", on tensor cores" : ""));
  return {};
}

Objection tile_in_parts(Schedule& sch, const BlockRef& block, int64_t parts,
                        const RuleContext& context) {
  stage_paddings(sch, context);
  merge_reduce_axes(sch, block);
  const LoopRef part = sch.split(own_loops(sch, block).back(), {parts, {}})[0];
  context.chose(sch, block, fmt::format("split its terms in {}", parts));
  return tile_contraction(sch, sch.rfactor(part, 0), context);
}

int64_t parts_to_split(const Stage& stage, const RuleContext& context) {
  const GpuChoices& choices = context.choices.gpu;
  const int64_t depth = product(axis_extents(stage.reduce)).as_int().value_or(0);
  const int64_t tiles = ceil_div(estimated_size(stage.spatial), choices.split_tile_results);
  for (int64_t parts =
           std::min(context.target.gpu->multiprocessors / tiles, depth / choices.least_split_depth);
       parts > 1; --parts) {
    if (depth % (parts * 2 * kSide) == 0) return parts;
  }
  return 1;
}

}  // namespace tw
