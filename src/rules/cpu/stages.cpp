#include "rules/cpu/stages.h"

#include <bit>
#include <cmath>

#include "arith/estimate.h"
#include "ir/scopes.h"
#include "ir/tables.h"
#include "ir/usage.h"
#include "rules/cpu/integer_products.h"
#include "rules/cpu/lanes.h"
#include "rules/cpu/nested_sums.h"
#include "rules/cpu/packing.h"
#include "rules/cpu/vectors.h"
#include "rules/cpu/widening.h"
#include "rules/elementwise.h"
#include "rules/inlining.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// Whether a loop that was just made for an axis of the block, along which it reads or writes
/// contiguously, is shorter than a vector and than that axis.
bool has_short_runs(const Schedule& sch, const BlockRef& block, int64_t lanes) {
  const Stage stage = stage_of(sch, block);
  const Analyzer domain = domain_of(stage);
  const Exprs accesses = concat(loads_in(stage.value), {stage.buffer[stage.indices]});
  const Loops loops = own_loops(sch, block);
  for (size_t at = 0; at < std::min(loops.size(), stage.spatial.size()); ++at) {
    const Axis& axis = stage.spatial[at];
    const auto runs_along = [&](const Expr& access) {
      const auto is_used = [&](const Axis& each) { return uses(access, each.var); };
      return !is_local(access->buffer) &&
             std::ranges::all_of(without_unit_axes(stage.spatial), is_used) &&
             stride_of(access, axis.var, domain) == 1;
    };
    if (likely_trip_count(sch, {loops[at]}) < std::min(lanes, estimate(axis.domain.extent)) &&
        std::ranges::any_of(accesses, runs_along))
      return true;
  }
  return false;
}

}  // namespace

Stages::Stages(Schedule start, const RuleContext& context, const Blocks& isolated)
    : sch(std::move(start)), context_(&context) {
  inline_producers(sch, context, isolated);
  const Blocks products = integer_products_in(sch);
  const Blocks prepared = group_integer_products(sch, products, context);
  // An operand's new stage takes in its padding. Inlining can change the lanes of a sum, so this
  // does not ask whether the target made such a stage.
  if (!products.empty()) inline_producers(sch, context, isolated);
  stage_operands(sch, context);
  for (const BlockRef& block : concat(prepared, schedule_nested_sums(sch, context)))
    mark_done(block);
  factor_reductions(
      sch, filter(sch.get_blocks(), [&](const BlockRef& block) { return !is_done(block); }),
      context);
  for (const BlockRef& block : sch.get_blocks()) normalize(block, contains(isolated, block));
  total_cycles_ = cycles_of(
      filter(sch.get_blocks(), [&](const BlockRef& block) { return !sch.get(block).init; }));
}

void Stages::normalize(const BlockRef& block, bool is_isolated) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || !stage->reduction || !stage->is_dense() || is_done(block)) return;
  for (const auto& form :
       {std::pair(Fusion::RowsAndEpilogue, "tile it with its epilogue"),
        std::pair(Fusion::Rows, "tile it"), std::pair(Fusion::None, "tile it line by line")}) {
    const auto steps = [&]() -> Objection {
      const std::optional<TiledReduction> tiled =
          normalize_reduction(sch, block, *context_, form.first);
      if (!tiled) return "that runs along another axis";
      tiled_[tiled->epilogue.id] = *tiled;
      return {};
    };
    if (!(is_isolated && form.first == Fusion::RowsAndEpilogue) &&
        attempt(block, form.second, steps))
      return;
  }
  context_->log.note_miss();
}

const TiledReduction* Stages::tiled_by(const BlockRef& epilogue) const {
  const auto found = tiled_.find(epilogue.id);
  return found == tiled_.end() ? nullptr : &found->second;
}

Blocks Stages::stages_before(const BlockRef& block) const {
  Blocks found = upstream_of(sch, block, [&](const BlockRef& other) { return !is_done(other); });
  for (const auto& [id, tiled] : tiled_) std::erase(found, tiled.reduction);
  std::erase_if(found, [&](const BlockRef& other) { return feeds_only_a_table(other); });
  return found;
}

double Stages::cycles_of(const Blocks& blocks) const {
  const double lanes = context_->cpu().lanes(kFloat32);
  double cycles = 0;
  for (const BlockRef& block : blocks) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    // Only one formula of a table is computed for each element.
    const double arithmetic = stage ? arithmetic_in(stage->value) /
                                          static_cast<double>(estimated_size(table_axes(*stage)))
                                    : 0;
    cycles +=
        instances(sch, block) / lanes * (context_->choices.strips.vector_cycles + arithmetic / 2);
    if (const TiledReduction* tiled = tiled_by(block))
      cycles += instances(sch, tiled->reduction) / lanes / (tiled->is_contraction ? 2 : 1);
  }
  return cycles;
}

bool Stages::feeds_only_a_table(const BlockRef& block) const {
  const Blocks consumers = sch.get_consumers(block);
  if (consumers.size() != 1 || !is_table(sch, block) || !is_table(sch, consumers[0])) return false;
  // The passes of an FFT are tables too, but each reads the results of many steps of the last.
  const Stage stage = stage_of(sch, block);
  const std::vector<Var> formulas = axis_vars(table_axes(stage));
  const Exprs loads = loads_of(stage_of(sch, consumers[0]).value, stage.buffer);
  for (size_t dim = 0; dim < stage.indices.size(); ++dim) {
    const auto is_elsewhere = [&](const Expr& load) {
      return !load.arg(dim).as_int() && load.arg(dim) != loads[0].arg(dim);
    };
    if (!contains(formulas, stage.indices[dim]) && std::ranges::any_of(loads, is_elsewhere))
      return false;
  }
  return true;
}

double Stages::bytes_of(const BlockRef& block) const {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || feeds_only_a_table(block)) return 0;
  return static_cast<double>(estimate(stage->buffer.size() * stage->buffer->type.bytes()));
}

TileShape Stages::tile_for(const TiledReduction& tiled) const {
  const Exprs extents = extents_of(sch, own_loops(sch, tiled.epilogue));
  TileProblem problem = tiled.problem;
  problem.rows = std::max<int64_t>(estimate(extents[extents.size() - 2]), 1);
  problem.has_open_rows = !extents[extents.size() - 2].as_int();
  problem.columns = std::max<int64_t>(estimate(extents.back()), 1);
  const Stage stage = stage_of(sch, tiled.reduction);
  const bool widens = widens_by_panels(stage, tiled, *context_);
  const Op op = stage.term().op();
  if (const auto row = is_dot(op) ? instruction_for(op, context_->target) : std::nullopt)
    problem.scratch_registers += row->scratch_registers;
  TileShape tile = (tiled.is_contraction ? contraction_tile : window_tile)(problem, context_->cpu(),
                                                                           context_->choices.tiles);
  tile.sweeps_panels |= widens;
  return tile;
}

void Stages::pack(const TiledReduction& tiled, const TileShape& tile) {
  for (const BlockRef& copy : pack_operands(sch, tiled, tile, *context_)) mark_done(copy);
}

TileLoops Stages::apply_tile(TiledReduction tiled, const TileShape& tile, const Expr& strip_tiles) {
  mark_done(tiled.reduction);
  mark_done(tiled.epilogue);
  const TileProblem& problem = tiled.problem;
  tiled.streams = tiled.is_contraction && problem.rows <= tile.rows && !problem.has_open_rows &&
                  tiled.operand_bytes > context_->cpu().l2_bytes;
  const Stage stage = stage_of(sch, tiled.reduction);
  const Var& column = stage.spatial.back().var;
  tiled.transposes = std::ranges::any_of(loads_using(stage.term(), column), [&](const Expr& load) {
    return stride_of(load, column, domain_of(stage)) != 1 &&
           runs_along_terms(load, stage, tile.lanes) && !problem.slides;
  });
  TileShape shape = tile;
  // A square takes as many registers as it has lanes.
  if (tiled.transposes) shape.vectors = std::min<int64_t>(shape.vectors, 2);
  context_->chose(
      sch, tiled.reduction,
      fmt::format("{} of {} x {} x {}, in register tiles of {} x {}, for '{}'",
                  tiled.is_contraction ? "contraction" : "reduction", problem.rows, problem.columns,
                  problem.depth, shape.rows, shape.columns(), sch.writes(tiled.epilogue)[0]->name));
  std::optional<BlockRef> widening;
  if (shape.block_terms == 0 && widens_by_panels(stage, tiled, *context_)) {
    context_->attempt(sch, tiled.reduction, "widen its weights by panels",
                      [&] { widening = stage_wide_panels(sch, tiled, shape); });
  }
  const TileLoops loops = tile_reduction(sch, tiled, shape, strip_tiles, context_->choices.tiles);
  if (widening) {
    widen_in_loop(sch, *widening, loops.tiles[0], shape);
    mark_done(*widening);
    context_->chose(sch, tiled.reduction, "widens its weights panel by panel");
  }
  return loops;
}

Loops Stages::apply_elementwise(const BlockRef& block, const Loops& loops) {
  mark_done(block);
  const ElementwiseLoops result = vectorize_elementwise(sch, block, loops, *context_);
  // The first pass of a 2-D transform stays in registers.
  for (const BlockRef& producer : result.step ? sch.get_producers(block) : Blocks()) {
    if (is_done(producer) || !feeds_only_a_table(producer)) continue;
    attempt(producer, "keep it in registers", [&]() -> Objection {
      if (Objection why = move(producer, *result.step, context_->choices.strips.most_repeats))
        return why;
      Loops own = order_by_output(sch, producer, false);
      const LoopRef lanes = sch.split(own.back(), {{}, result.lanes})[1];
      own = own_loops(sch, producer);
      if (max_trip_count(sch, own) >
          context_->choices.elementwise.max_register_vectors * result.lanes)
        return "it is too large";
      for (const LoopRef& loop : own) sch.unroll(loop);
      sch.vectorize(lanes);
      sch.set_scope(producer, 0, "local");
      mark_done(producer);
      return {};
    });
  }
  return result.tasks;
}

Objection Stages::move(const BlockRef& block, const LoopRef& loop, double most_repeats) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || stage->reduction) return "it has no register tile";
  const bool is_noticeable = cycles_of({block}) * context_->cpu().lanes(kFloat32) >
                             total_cycles_ * context_->choices.strips.scalar_share;
  if (Objection why = move_into(sch, block, loop, most_repeats)) return why;
  if (is_noticeable && has_short_runs(sch, block, context_->cpu().lanes(kFloat32)))
    return "its vectors would be cut short";
  // A table is cheap only if all its formulas are computed together, and so are those that feed it.
  if (!std::ranges::all_of(table_axes(stage_of(sch, block)),
                           [](const Axis& axis) { return axis.binding.op() == Op::Var; }))
    return "its formulas would be computed apart";
  for (const BlockRef& producer : is_table(sch, block) ? sch.get_producers(block) : Blocks()) {
    if (is_done(producer) || !feeds_only_a_table(producer)) continue;
    if (Objection why = move(producer, loop, most_repeats)) return why;
  }
  return {};
}

Blocks Stages::row_stages(const BlockRef& block) const {
  const auto works_on_a_row = [&](const BlockRef& other) {
    const TiledReduction* tiled = tiled_by(other);
    const std::optional<Stage> stage = match_stage(sch.get(other));
    if (is_done(other) || !stage || is_table(sch, other)) return false;
    return tiled == nullptr || (!tiled->is_contraction && !tiled->problem.slides);
  };
  if (tiled_by(block) != nullptr || !works_on_a_row(block)) return {};
  const Blocks reached = upstream_of(sch, block, works_on_a_row);
  const Blocks found =
      filter(stages_before(block), [&](const BlockRef& other) { return contains(reached, other); });
  const auto reduces = [&](const BlockRef& other) { return tiled_by(other) != nullptr; };
  return std::ranges::any_of(found, reduces) ? found : Blocks();
}

Objection Stages::apply_by_rows(const BlockRef& block, const Loops& loops, const Blocks& passes,
                                double most_repeats) {
  const StripChoices& choices = context_->choices.strips;
  const int64_t row_bytes = likely_trip_count(sch, {loops.back()}) *
                            sch.writes(block)[0]->type.bytes() *
                            (sch.get(loops.back()).range.extent.as_int()
                                 ? 1
                                 : static_cast<int64_t>(choices.open_scales.back()));
  LoopRef rows = loops.end()[-2];
  // Short rows go a few at a time, since each pass over one must wait for the last.
  const int64_t together = std::min(
      {choices.rows_together, choices.bytes_together / row_bytes, likely_trip_count(sch, {rows})});
  if (together > 1)
    rows = sch.split(rows, {{}, std::bit_floor(static_cast<uint64_t>(together))})[0];
  apply_elementwise(block, {loops.back()});
  bool reduces = false;
  for (const BlockRef& pass : passes) {
    const bool is_attached = attach(pass, rows, most_repeats, false);
    reduces |= is_attached && tiled_by(pass) != nullptr;
  }
  if (!reduces) return "its reductions do not run along a row";
  return {};
}

bool Stages::attach(const BlockRef& block, const LoopRef& loop, double most_repeats,
                    bool may_nest) {
  return is_done(block) || attempt(block, "run inside its reader's strips", [&]() -> Objection {
           if (Objection why = move(block, loop, most_repeats)) return why;
           if (const TiledReduction* tiled = tiled_by(block)) {
             const TileShape tile = tile_for(*tiled);
             pack(*tiled, tile);
             apply_tile(*tiled, tile, {});
             return {};
           }
           const Loops loops = order_by_output(sch, block);
           // A norm or a softmax goes row by row, so that its passes stay in the nearest cache.
           const Blocks passes = may_nest && loops.size() > 1 ? row_stages(block) : Blocks();
           if (passes.empty() || !attempt(block, "go row by row", [&] {
                 return apply_by_rows(block, loops, passes, most_repeats);
               }))
             apply_elementwise(block, loops);
           return {};
         });
}

}  // namespace tw
