#pragma once

// The rules for GPUs. Each leaves a loop nest that is one kernel launch. A "block of threads" is
// CUDA's, and any other block is the loop IR's.

#include "ir/stage.h"
#include "rules/context.h"
#include "target/gpu.h"

namespace tw {

/// Binds every nest that has no bound loop yet, if it has a loop that threads can share.
Schedule schedule_for_gpu(const Function& func, const RuleContext& context);

/// The threads of a block, where nothing calls for fewer. Every GPU allows this many.
inline constexpr int64_t kBlockThreads = 256;
inline constexpr int64_t kWarp = 32;

/// Whether the block has a nest to itself at the top of the function, and no bound loop.
bool is_unscheduled(const Schedule& sch, const BlockRef& block);

/// Fuses the loops, splits off about `threads` iterations, and hands the two parts to `bind`. If it
/// refuses, it gets a count that is in step with the loops' own extents, whose indices stay simple.
void split_for_threads(Schedule& sch, const Loops& loops, int64_t threads,
                       const std::function<void(const Loops& parts)>& bind);

/// Gives each iteration of the loops a thread, in blocks.
void bind_to_grid(Schedule& sch, const Loops& loops);

/// Distributes the iterations cyclically over the threads, so that their accesses coalesce.
void share_loops(Schedule& sch, const Loops& loops, int64_t threads, const GpuChoices& choices);

/// Gives the block one reduce axis, which comes last, and new loops.
void merge_reduce_axes(Schedule& sch, const BlockRef& block);

/// How many elements `load` moves by at the first step along `axis`. Zero if it moves back.
int64_t first_step(const Expr& load, const Var& axis, const std::vector<Axis>& axes);

/// A block of threads computes a tile of a matrix product from operands in shared memory, with the
/// accumulators in registers. The element-wise work after it is done before the tile is stored.
Objection tile_contraction(Schedule& sch, const BlockRef& block, const RuleContext& context);

/// Split-K: into how many parts to cut the terms of a product with too few tiles to fill a GPU.
int64_t parts_to_split(const Stage& stage, const RuleContext& context);
/// Each part is tiled as a product of its own. The block is left to add them up.
Objection tile_in_parts(Schedule& sch, const BlockRef& block, int64_t parts,
                        const RuleContext& context);

/// These two take a parallel loop whose every step is a task of several stages, and give each task
/// a block of threads. In the first, tasks multiply tiles that they hold, as fused attention does.
Objection schedule_tiled_tasks(Schedule& sch, const LoopRef& tasks, const RuleContext& context);
Objection schedule_tasks(Schedule& sch, const LoopRef& tasks, const RuleContext& context);

/// Element-wise work that reads `source` along one of its axes, and writes along another.
struct Transpose {
  Buffer source;
  size_t row = 0;
  size_t column = 0;
};
std::optional<Transpose> match_transpose(const Stage& stage, const RuleContext& context);
/// A block of threads takes a square, so that both its reads and its writes coalesce.
void tile_transpose(Schedule& sch, const BlockRef& block, const Transpose& turn,
                    const RuleContext& context);

/// Cuts a reduction that has too few results to fill a GPU into chunks, which a launch of their own
/// reduces first. Returns the new block.
std::optional<BlockRef> split_long_reduction(Schedule& sch, const BlockRef& block,
                                             const RuleContext& context);

/// A block of threads takes one row: they share the reductions along it, and then the element-wise
/// `root`. False if none of the `upstream` blocks is such a reduction.
bool schedule_by_rows(Schedule& sch, const BlockRef& root, const Blocks& upstream,
                      const RuleContext& context);

/// A thread takes one element of `root`, and computes the parts of `upstream` that only it needs.
/// Neighbouring threads store neighbouring elements.
void schedule_by_elements(Schedule& sch, const BlockRef& root, const Blocks& upstream,
                          const RuleContext& context);

}  // namespace tw
