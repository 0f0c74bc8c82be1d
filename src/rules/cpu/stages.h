#pragma once

// The stages of a function while it is being scheduled: which are done, and how they nest.

#include <set>

#include "rules/cpu/register_tile.h"

namespace tw {

/// Copying it saves the state, so that a rule can be tried and undone.
class Stages {
 public:
  /// Inlines, factors and normalises. No loop is tiled yet. The `isolated` reductions are fused
  /// with nothing: each reads its operands from plain buffers, and writes its result to one.
  Stages(Schedule start, const RuleContext& context, const Blocks& isolated);

  Schedule sch;

  const RuleContext& context() const { return *context_; }
  /// Log::attempt, for steps on behalf of `block`.
  template <class Steps>
  bool attempt(const BlockRef& block, std::string_view action, const Steps& steps) {
    return context_->log.attempt(*this, sch.get(block).name, action, steps);
  }

  bool is_done(const BlockRef& block) const { return done_.contains(block.id); }
  void mark_done(const BlockRef& block) { done_.insert(block.id); }
  /// The reduction whose epilogue this is, or null. An epilogue stands for both.
  const TiledReduction* tiled_by(const BlockRef& epilogue) const;
  /// The unscheduled stages upstream of `block`, latest first. A table stands for the one that
  /// feeds it too.
  Blocks stages_before(const BlockRef& block) const;
  /// Those of them that make an element-wise block a norm or a softmax: reductions that are neither
  /// contractions nor windows, and the work between them. None if there is no such reduction.
  Blocks row_stages(const BlockRef& block) const;

  /// Estimates: the time that the stages take, and the bytes of a result that reach memory.
  double cycles_of(const Blocks& blocks) const;
  double bytes_of(const BlockRef& block) const;

  TileShape tile_for(const TiledReduction& tiled) const;
  /// Comes before `apply_tile`.
  void pack(const TiledReduction& tiled, const TileShape& tile);
  TileLoops apply_tile(TiledReduction tiled, const TileShape& tile, const Expr& strip_tiles);
  /// Vectorizes a block that is no reduction, within `loops`. Returns the loops left to share.
  Loops apply_elementwise(const BlockRef& block, const Loops& loops);

  /// Moves a stage that is no reduction, or an epilogue, into `loop`.
  Objection move(const BlockRef& block, const LoopRef& loop, double most_repeats);
  /// Moves a stage into `loop` and schedules it there, unless that repeats too much of its work.
  /// Returns whether the stage is now done. If it `may_nest`, its `row_stages` go inside it.
  bool attach(const BlockRef& block, const LoopRef& loop, double most_repeats,
              bool may_nest = true);

 private:
  Objection apply_by_rows(const BlockRef& block, const Loops& loops, const Blocks& passes,
                          double most_repeats);
  void normalize(const BlockRef& block, bool is_isolated);
  bool feeds_only_a_table(const BlockRef& block) const;

  const RuleContext* context_;
  double total_cycles_ = 0;
  std::set<int64_t> done_;
  /// By the id of the epilogue.
  std::map<int64_t, TiledReduction> tiled_;
};

}  // namespace tw
