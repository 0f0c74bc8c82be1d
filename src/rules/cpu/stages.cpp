#include "rules/cpu/stages.h"

#include "arith/estimate.h"
#include "ir/tables.h"
#include "rules/cpu/byte_products.h"
#include "rules/cpu/lanes.h"
#include "rules/cpu/packing.h"
#include "rules/elementwise.h"
#include "rules/inlining.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// How much more work a stage may do to run inside its consumer's loops. A cheap one may repeat
/// more.
constexpr double kMaxRecompute = 1.4;
constexpr double kMaxRecopy = 2.1;
/// A multiply-add in a register tile costs this much less than an operation on memory.
constexpr double kContractionSpeedup = 8;
/// A stage of at most this many vectors can live in registers, spilling a little.
constexpr int64_t kMaxRegisterVectors = 64;

/// Moves a stage that is no reduction into `loop`, as `move_into` does.
bool move_elementwise(Schedule& sch, const BlockRef& block, const LoopRef& loop,
                      double most_repeats) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || stage->reduction || !move_into(sch, block, loop, most_repeats)) return false;
  // A table is cheap only if all its formulas are computed together.
  return std::ranges::all_of(table_axes(stage_of(sch, block)),
                             [](const Axis& axis) { return axis.binding.op() == Op::Var; });
}

}  // namespace

Stages::Stages(const Function& func, const Target& target, const std::vector<Buffer>& constants)
    : sch(func), target_(&target), constants_(&constants) {
  inline_producers(sch);
  stage_paddings(sch);
  for (const BlockRef& block : schedule_byte_products(sch, target)) mark_done(block);
  factor_reductions(sch);
  for (const BlockRef& block : sch.get_blocks()) normalize(block);
}

void Stages::normalize(const BlockRef& block) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || !stage->reduction || !stage->is_dense()) return;
  attempt(sch, [&] {
    const TiledReduction tiled = normalize_reduction(sch, block, target_->shape, *constants_);
    tiled_[tiled.epilogue.id] = tiled;
  });
}

const TiledReduction* Stages::tiled_by(const BlockRef& epilogue) const {
  const auto found = tiled_.find(epilogue.id);
  return found == tiled_.end() ? nullptr : &found->second;
}

std::vector<BlockRef> Stages::stages_before(const BlockRef& block) const {
  Blocks found = upstream_of(sch, block, [&](const BlockRef& other) { return !is_done(other); });
  for (const auto& [id, tiled] : tiled_) std::erase(found, tiled.reduction);
  return found;
}

double Stages::work_of(const std::vector<BlockRef>& blocks) const {
  double work = 0;
  for (const BlockRef& block : blocks) {
    const TiledReduction* tiled = tiled_by(block);
    work += instances(sch, tiled != nullptr ? tiled->reduction : block) /
            (tiled != nullptr && tiled->is_contraction ? kContractionSpeedup : 1);
  }
  return work;
}

bool Stages::feeds_only_a_table(const BlockRef& block) const {
  const std::vector<BlockRef> consumers = sch.get_consumers(block);
  return consumers.size() == 1 && is_table(sch, block) && is_table(sch, consumers[0]);
}

double Stages::bytes_of(const std::vector<BlockRef>& blocks) const {
  double bytes = 0;
  for (const BlockRef& block : blocks) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (stage && !feeds_only_a_table(block))
      bytes += static_cast<double>(estimate(stage->buffer.size() * stage->buffer->type.bytes()));
  }
  return bytes;
}

TileShape Stages::tile_for(const TiledReduction& tiled) const {
  const Exprs extents = extents_of(sch, own_loops(sch, tiled.epilogue));
  TileProblem problem = tiled.problem;
  problem.rows = std::max<int64_t>(estimate(extents[extents.size() - 2]), 1);
  problem.has_open_rows = !extents[extents.size() - 2].as_int();
  problem.columns = std::max<int64_t>(estimate(extents.back()), 1);
  return tiled.is_contraction ? contraction_tile(problem, target_->shape)
                              : window_tile(problem, target_->shape);
}

TileLoops Stages::apply_tile(const TiledReduction& tiled, const TileShape& tile,
                             int64_t strip_rows) {
  if (tiled.is_contraction) {
    for (const BlockRef& copy : pack_operands(sch, tiled, tile, *target_, *constants_))
      mark_done(copy);
  }
  mark_done(tiled.reduction);
  mark_done(tiled.epilogue);
  TiledReduction marked = tiled;
  marked.streams = tiled.is_contraction && tiled.problem.rows <= tile.rows &&
                   tiled.operand_bytes > target_->shape.l2_bytes;
  return tile_reduction(sch, marked, tile, strip_rows);
}

Loops Stages::apply_elementwise(const BlockRef& block, const Loops& loops) {
  mark_done(block);
  const ElementwiseLoops result = vectorize_elementwise(sch, block, loops, target_->shape);
  // The first pass of a 2-D transform stays in registers.
  for (const BlockRef& producer :
       result.step ? sch.get_producers(block) : std::vector<BlockRef>()) {
    if (is_done(producer) || !feeds_only_a_table(producer)) continue;
    attempt(*this, [&] {
      if (!move_elementwise(sch, producer, *result.step, kMaxRecopy)) return false;
      Loops own = order_by_output(sch, producer, false);
      const LoopRef lanes = sch.split(own.back(), {{}, result.lanes})[1];
      own = own_loops(sch, producer);
      if (max_trip_count(sch, own) > kMaxRegisterVectors * result.lanes) return false;
      for (const LoopRef& loop : own) sch.unroll(loop);
      sch.vectorize(lanes);
      sch.set_scope(producer, 0, "local");
      mark_done(producer);
      return true;
    });
  }
  return result.tasks;
}

bool Stages::attach(const BlockRef& block, const LoopRef& loop) {
  return is_done(block) || attempt(*this, [&] {
           const TiledReduction* tiled = tiled_by(block);
           if (!move_elementwise(sch, block, loop, tiled == nullptr ? kMaxRecopy : kMaxRecompute))
             return false;
           if (tiled != nullptr) {
             apply_tile(*tiled, tile_for(*tiled), 0);
           } else {
             apply_elementwise(block, order_by_output(sch, block));
           }
           return true;
         });
}

}  // namespace tw
