#include "rules/cpu/depth_blocks.h"

#include "arith/estimate.h"
#include "rules/patterns.h"

namespace tw {
namespace {

/// Whether vectors come from rows that lie far apart, in an array that may outgrow the caches.
bool walks_down_columns(const Stage& stage, const RuleContext& context) {
  const Analyzer domain = domain_of(stage);
  const Var& column = stage.spatial.back().var;
  return std::ranges::any_of(loads_using(stage.term(), column), [&](const Expr& load) {
    const std::optional<Polynomial> pace = stride_of(load, stage.reduce.back().var, domain);
    if (!pace || stride_of(load, column, domain) != 1) return false;
    const Expr bytes = pace->to_expr() * load.type().bytes();
    const Expr all = bytes * product(axis_extents(stage.reduce));
    return bytes.as_int().value_or(INT64_MAX) >= context.choices.tiles.far_rows_bytes &&
           all.as_int().value_or(INT64_MAX) > context.cpu().l2_bytes;
  });
}

bool is_deep(const TileProblem& problem, const RuleContext& context) {
  const int64_t usual_panel = 2 * problem.depth * context.cpu().vector_bytes;
  return static_cast<double>(usual_panel) >
         context.choices.tiles.panel_cache_share * static_cast<double>(context.cpu().l2_bytes);
}

}  // namespace

TileProblem within_depth_block(TileProblem problem, const RuleContext& context) {
  if (is_deep(problem, context)) problem.depth = context.choices.tiles.block_terms;
  return problem;
}

TileShape with_depth_blocks(TileShape tile, const Schedule& sch, const TiledReduction& tiled,
                            const RuleContext& context) {
  const TileChoices& choices = context.choices.tiles;
  const TileProblem& problem = tiled.problem;
  const Stage stage = stage_of(sch, tiled.reduction);
  if (stage.reduce.empty()) return tile;
  const bool is_reused =
      tiled.is_contraction && (problem.rows > tile.rows || problem.has_open_rows);
  int64_t columns = choices.block_columns;
  if (is_reused) {
    if (!is_deep(problem, context)) return tile;
    tile.block_terms = choices.block_terms;
  } else {
    if (problem.slides || estimate(stage.reduce.back().domain.extent) < 2 * choices.streamed_rows ||
        problem.columns <= tile.columns() || !walks_down_columns(stage, context))
      return tile;
    tile.block_terms = choices.streamed_rows;
    columns = choices.streamed_columns / tile.rows;
  }
  // Equal blocks, and at least one for each thread.
  const int64_t length = stage.spatial.back().domain.extent.as_int().value_or(columns);
  const int64_t blocks = round_up(ceil_div(length, columns), context.target.threads);
  tile.block_panels = std::max<int64_t>(ceil_div(ceil_div(length, tile.columns()), blocks), 1);
  return tile;
}

}  // namespace tw
