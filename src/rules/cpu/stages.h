#pragma once

// The stages of a function while it is being scheduled: which are done, and how they nest.

#include <set>

#include "rules/cpu/register_tile.h"

namespace tw {

/// Copying it saves the state, so that a rule can be tried and undone.
class Stages {
 public:
  /// Inlines, factors and normalises. No loop is tiled yet.
  Stages(const Function& func, const Target& target, const std::vector<Buffer>& constants);

  Schedule sch;

  bool is_done(const BlockRef& block) const { return done_.contains(block.id); }
  void mark_done(const BlockRef& block) { done_.insert(block.id); }
  /// The reduction whose epilogue this is, or null. An epilogue stands for both.
  const TiledReduction* tiled_by(const BlockRef& epilogue) const;
  /// The unscheduled stages upstream of `block`, latest first.
  std::vector<BlockRef> stages_before(const BlockRef& block) const;

  /// Estimates, in element operations and in bytes of the results that reach memory.
  double work_of(const std::vector<BlockRef>& blocks) const;
  double bytes_of(const std::vector<BlockRef>& blocks) const;

  TileShape tile_for(const TiledReduction& tiled) const;
  TileLoops apply_tile(const TiledReduction& tiled, const TileShape& tile, int64_t strip_rows);
  /// Vectorizes a block that is no reduction, within `loops`. Returns the loops left to share.
  Loops apply_elementwise(const BlockRef& block, const Loops& loops);

  /// Moves a stage into `loop` and schedules it there, unless that repeats too much of its work.
  /// Returns whether the stage is now done.
  bool attach(const BlockRef& block, const LoopRef& loop);

 private:
  void normalize(const BlockRef& block);
  bool feeds_only_a_table(const BlockRef& block) const;

  const Target* target_;
  const std::vector<Buffer>* constants_;
  std::set<int64_t> done_;
  /// By the id of the epilogue.
  std::map<int64_t, TiledReduction> tiled_;
};

}  // namespace tw
