#include "rules/cpu/widening.h"

#include "ir/usage.h"
#include "rules/cpu/packing.h"
#include "rules/patterns.h"

namespace tw {
namespace {

Expr vector_factor(const Stage& stage) {
  const Exprs factors = stage.factors();
  return factors[uses(factors[1], stage.spatial.back().var) ? 1 : 0];
}

}  // namespace

bool widens_by_panels(const Stage& stage, const TiledReduction& tiled, const RuleContext& context) {
  if (!tiled.is_contraction || !is_product_sum(stage) ||
      !uses(stage.term(), stage.spatial.back().var))
    return false;
  const Expr factor = vector_factor(stage);
  const auto is_constant = [&](const Expr& load) {
    return contains(context.constants, load->buffer);
  };
  const TileChoices& choices = context.choices.tiles;
  return std::ranges::all_of(loads_in(factor), is_constant) &&
         (arithmetic_in(factor) - 1) *
                 static_cast<double>(tiled.problem.rows - choices.rows_per_widening) >=
             choices.widenings_worth_a_panel;
}

BlockRef stage_wide_panels(Schedule& sch, const TiledReduction& tiled, const TileShape& tile) {
  const Stage stage = stage_of(sch, tiled.reduction);
  const Expr factor = vector_factor(stage);
  return sch.cache_factor(tiled.reduction,
                          index_of(sch.reads(tiled.reduction), loads_in(factor)[0]->buffer),
                          panel_layout(stage, factor, tile));
}

void widen_in_loop(Schedule& sch, const BlockRef& widening, const LoopRef& panels,
                   const TileShape& tile) {
  sch.compute_at(widening, panels, true);
  const Stage stage = stage_of(sch, widening);
  const size_t column = index_of(axis_vars(stage.spatial), vars_in(stage.indices.back())[0]);
  const Loops loops = own_loops(sch, widening);
  const Loops columns = sch.split(loops[column], {{}, tile.vectors, tile.lanes});
  Loops terms = slice(loops, column + 1);
  // Two codes of 4 bits come from one load.
  const Loops pairs = sch.split(terms.back(), {{}, 2});
  terms.back() = pairs[0];
  sch.reorder(concat(concat({columns[0]}, terms), {pairs[1], columns[1], columns[2]}));
  sch.unroll(pairs[1]);
  sch.unroll(columns[1]);
  sch.vectorize(columns[2]);
}

}  // namespace tw
