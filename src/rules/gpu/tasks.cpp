// The rules for a parallel loop of tasks, each of which is several stages. A block of threads takes
// a task, and shares out one stage after the other. Lowering puts barriers between them.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/gpu/tiles.h"
#include "rules/patterns.h"

namespace tw {
namespace {

constexpr int64_t kTaskThreads = 128;

/// The stages of a task, in order. None if it does anything else.
Blocks stages_of_task(const Schedule& sch, const LoopRef& tasks) {
  const Stmt body = sch.get(tasks).body;
  Blocks stages;
  int64_t stores = 0;
  walk(body, [&](const Stmt& stmt) {
    stores += stmt.as<Store>() != nullptr ? 1 : 0;
    const Block* block = stmt.as<Block>();
    if (block == nullptr || !match_stage(*block)) return;
    stages.push_back({block->id});
    stores -= block->init ? 2 : 1;
  });
  return stores == 0 ? stages : Blocks();
}

int64_t extent_of(const Axis& axis) { return axis.domain.extent.as_int().value_or(0); }

/// Whether it multiplies two matrices of fixed sizes that the task holds itself.
bool multiplies_tiles(const Stage& stage, const std::vector<Buffer>& temporaries) {
  const auto is_tile = [&](const Expr& factor) {
    return factor.op() == Op::Load && contains(temporaries, factor->buffer) &&
           factor->args.size() == 2 && factor->buffer.size().as_int();
  };
  return stage.spatial.size() == 2 && stage.reduce.size() == 1 && reuses_operands(stage) &&
         std::ranges::all_of(stage.factors(), is_tile);
}

/// Each thread reduces its own columns of a row. The block is left to combine those.
void reduce_rows(Schedule& sch, const BlockRef& block, const std::array<int64_t, 2>& sides,
                 const ThreadGrid& grid) {
  const Loops loops = own_loops(sch, block);
  const DealtLoops dealt = deal_tile(sch, loops[0], loops[1], sides, grid);
  sch.reorder(concat(concat(dealt.tiles, dealt.threads), dealt.registers));
  const BlockRef parts = sch.rfactor(dealt.threads.back(), -1);
  const Loops own = slice(own_loops(sch, parts), dealt.tiles.size());
  bind_threads(sch, slice(own, 0, dealt.threads.size()), slice(own, dealt.threads.size()));
}

/// For a stage with one result for each row of a tile.
void share_rows(Schedule& sch, const BlockRef& block, const ThreadGrid& grid) {
  const LoopsByKind own = own_loops_by_kind(sch, block);
  sch.reorder(concat(own.spatial, own.reduce));
  const Loops parts = sch.split(fuse_loops(sch, own.spatial), {{}, grid.y, grid.x});
  bind_threads(sch, slice(parts, 1), concat({parts[0]}, own.reduce));
}

}  // namespace

Objection schedule_tiled_tasks(Schedule& sch, const LoopRef& tasks, const RuleContext& context) {
  const Gpu& gpu = *context.target.gpu;
  const Blocks stages = stages_of_task(sch, tasks);
  const std::vector<Buffer> temporaries = buffers_allocated(sch.get(tasks).body);
  const Blocks products = filter(stages, [&](const BlockRef& block) {
    return multiplies_tiles(stage_of(sch, block), temporaries);
  });
  if (products.empty()) return {};

  std::vector<Buffer> operands;
  std::vector<const MatrixInstruction*> instructions;
  for (const BlockRef& block : products) {
    const Exprs factors = stage_of(sch, block).factors();
    operands.insert(operands.end(), {factors[0]->buffer, factors[1]->buffer});
    push_unique(instructions, find_matrix_instruction(gpu, operand_type(sch, factors[0]),
                                                      operand_type(sch, factors[1])));
  }
  const int64_t rows = extent_of(stage_of(sch, products[0]).spatial[0]);
  ThreadGrid grid;
  // Each warp has 16 rows to itself.
  if (instructions.size() == 1 && instructions[0] != nullptr)
    grid = {4, rows / 2, 1, instructions[0]};
  if (grid.count() > kBlockThreads || grid.count() % kWarp != 0)
    return "its tiles do not suit warps";

  std::optional<LoopRef> repeats;
  for (const BlockRef& block : stages) {
    const Stage stage = stage_of(sch, block);
    const Loops loops = own_loops(sch, block);
    const std::vector<Axis> axes = concat(stage.spatial, stage.reduce);
    const bool is_operand = contains(operands, stage.buffer);
    if (is_operand) sch.set_scope(block, 0, "shared");
    if (axes.empty() || axes.size() > (contains(products, block) ? 3 : 2))
      return "a stage is neither a row nor a tile";
    if (axes.size() == 1) {
      share_rows(sch, block, grid);
      continue;
    }
    if (is_operand && std::ranges::none_of(loads_in(stage.value), [&](const Expr& load) {
          return contains(temporaries, load->buffer);
        })) {
      if (const Loops around = sch.get_loops(block); around.size() > loops.size())
        repeats = around[0];
      fetch_together(sch, block, grid, gpu);
      continue;
    }
    const std::array sides = {extent_of(axes[0]), extent_of(axes[1])};
    if (sides[0] != rows || rows % grid.y != 0 || sides[1] == 0 || sides[1] % 16 != 0)
      return "its tiles do not divide among the threads";
    if (stage.spatial.size() == 1) {
      reduce_rows(sch, block, sides, grid);
      share_rows(sch, block, grid);
      continue;
    }
    const DealtLoops dealt = deal_tile(sch, loops[0], loops[1], sides, grid);
    if (stage.reduction) {
      multiply_tiles(sch, dealt.tiles, dealt, loops[2], grid);
      sch.decompose_reduction(block, dealt.tiles[0]);
    } else {
      sch.reorder(concat(concat(dealt.tiles, dealt.threads), dealt.registers));
      bind_threads(sch, dealt.threads, dealt.registers);
    }
  }
  if (repeats) ask_for_prefetch(sch, *repeats, gpu);
  sch.bind(tasks, "blockIdx.x");
  context.chose(sch, products[0],
                fmt::format("{} threads to a task that multiplies tiles of {} rows{}", grid.count(),
                            rows, grid.instruction != nullptr ? ", on tensor cores" : ""));
  return {};
}

Objection schedule_tasks(Schedule& sch, const LoopRef& tasks, const RuleContext& context) {
  const Blocks stages = stages_of_task(sch, tasks);
  if (stages.empty()) return "its tasks are not made of stages";
  int64_t largest = 0;
  for (const BlockRef& block : stages)
    largest = std::max(largest, likely_trip_count(sch, own_loops(sch, block)));
  if (largest < kWarp) return "a task is small enough for one thread";
  for (const BlockRef& block : stages) {
    context.attempt(sch, block, "share it among threads", [&] {
      const LoopsByKind own = own_loops_by_kind(sch, block);
      if (own.spatial.empty() && own.reduce.empty()) return;
      sch.reorder(concat(own.spatial, own.reduce));
      const bool shares_terms = likely_trip_count(sch, own.spatial) * 4 <= kWarp &&
                                likely_trip_count(sch, own.reduce) >= kWarp;
      if (!shares_terms && own.spatial.empty()) return;
      share_loops(sch, shares_terms ? own.reduce : own.spatial, kTaskThreads, context.choices.gpu);
    });
  }
  sch.bind(tasks, "blockIdx.x");
  context.chose(sch, stages.back(), fmt::format("{} threads to a task", kTaskThreads));
  return {};
}

}  // namespace tw
