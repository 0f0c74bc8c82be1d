#pragma once

// The rules for GPUs. Each leaves a loop nest that is one kernel launch. A "block of threads" is
// CUDA's, and any other block is the loop IR's.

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

/// Gives each iteration of the loops a thread, in blocks.
void bind_to_grid(Schedule& sch, const Loops& loops);

/// Gives the block one reduce axis, which comes last, and new loops.
void merge_reduce_axes(Schedule& sch, const BlockRef& block);

/// How many elements `load` moves by at the first step along `axis`. Zero if it moves back.
int64_t first_step(const Expr& load, const Var& axis, const std::vector<Axis>& axes);

/// A block of threads computes a tile of a matrix product from operands in shared memory, with the
/// accumulators in registers. The element-wise work after it is done before the tile is stored.
Objection tile_contraction(Schedule& sch, const BlockRef& block, const RuleContext& context);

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
