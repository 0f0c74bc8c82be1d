#pragma once

// Producer-consumer fusion, for CPUs and GPUs alike. Which producers may move, and how much
// recomputation that is worth, is each target's own policy.

#include <functional>

#include "rules/context.h"

namespace tw {

using BlockTest = std::function<bool(const BlockRef&)>;

/// All blocks, with each consumer before its producers. Rules go in this order, since a consumer
/// may take its producers into its own loops.
Blocks latest_first(const Schedule& sch);

/// The producers of `root`, and theirs in turn, latest first. The search ends at a block that fails
/// `can_move`.
Blocks upstream_of(const Schedule& sch, const BlockRef& root, const BlockTest& can_move);

/// Computes the block inside its consumer's `loop`. Objects if that makes it do more than
/// `most_repeats` times its work, and the caller's `attempt` must then undo the move.
Objection move_into(Schedule& sch, const BlockRef& block, const LoopRef& loop, double most_repeats);

/// Inlines each direct producer that only `copy` reads and that passes `can_move`, so that its
/// element-wise work is done while an operand is packed. Returns the blocks that are now gone.
Blocks absorb_producers(Schedule& sch, const BlockRef& copy, const BlockTest& can_move,
                        const RuleContext& context);

}  // namespace tw
