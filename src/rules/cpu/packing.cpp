#include "rules/cpu/packing.h"

#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/cpu/threads.h"
#include "rules/cpu/vectors.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// Whether the operand comes as narrow panels, each of which is read from start to end.
bool is_in_panels(const Expr& load, const Stage& stage, const Analyzer& domain, int64_t most,
                  int64_t lanes) {
  const Axis& column = stage.spatial.back();
  const int64_t width = column.domain.extent.as_int().value_or(INT64_MAX);
  return width <= most && width % lanes == 0 && stride_of(load, column.var, domain) == 1 &&
         is_contiguous({load}, stage.reduce.back(), column, domain);
}

/// The copy's loops are the axes that it uses: batch..., column, reduce...
void schedule_copy(Schedule& sch, const BlockRef& copy, size_t column, const TileShape& tile,
                   bool is_constant, bool reads_rows, const RuleContext& context) {
  const Loops loops = own_loops(sch, copy);
  const double cycles = instances(sch, copy);
  // A constant is packed once, so compiling the copy quickly matters more than running it quickly.
  const Loops parts = sch.split(
      loops[column], is_constant ? Exprs{{}, tile.columns()} : Exprs{{}, tile.vectors, tile.lanes});
  Loops outer = concat(slice(loops, 0, column), {parts[0]});
  Loops terms = slice(loops, column + 1);
  if (!is_constant && reads_rows && terms.size() == 1) {
    // A few rows are read from end to end, as streams that the hardware follows.
    const Loops rows = sch.split(terms[0], {{}, context.choices.tiles.streamed_rows});
    outer.insert(outer.end() - 1, rows[0]);
    terms = {rows[1]};
  }
  Loops inner = concat(terms, slice(parts, 1));
  sch.reorder(concat(outer, inner));
  if (!is_constant) vectorize_lanes(sch, copy, inner);
  share_among_threads(sch, outer, cycles, context);
}

/// For a constant whose elements each serve several terms, as the scales of blocks do.
BlockRef pack_whole(Schedule& sch, const BlockRef& reader, const Expr& load, const Var& column,
                    const TileShape& tile, const RuleContext& context) {
  const BlockRef copy =
      sch.cache_read(reader, index_of(sch.reads(reader), load->buffer), "global", {reader});
  const size_t dim = index_of(load->args, column);
  sch.transform_layout(sch.writes(copy)[0], [&](const Exprs& at) {
    return concat(concat(concat({at[dim] / tile.columns()}, slice(at, 0, dim)), slice(at, dim + 1)),
                  {at[dim] % tile.columns()});
  });
  context.constants.push_back(sch.writes(copy)[0]);
  return copy;
}

}  // namespace

IndexMap panel_layout(const Stage& stage, const Expr& operand, const TileShape& tile) {
  const auto used = [&](const std::vector<Axis>& axes) {
    return axis_vars(filter(axes, [&](const Axis& axis) { return uses(operand, axis.var); }));
  };
  const Var& column = stage.spatial.back().var;
  Exprs panels = used(stage.spatial);
  panels.back() = column / tile.columns();
  panels = concat(concat(panels, used(stage.reduce)), {column % tile.columns()});
  return [panels, vars = axis_vars(concat(stage.spatial, stage.reduce))](const Exprs& axes) {
    return substitute(panels, zip_vars(vars, axes));
  };
}

std::vector<BlockRef> pack_operands(Schedule& sch, const TiledReduction& tiled,
                                    const TileShape& tile, const RuleContext& context) {
  const TileChoices& choices = context.choices.tiles;
  const Stage stage = stage_of(sch, tiled.reduction);
  const Analyzer domain = domain_of(stage);
  const Var column = stage.spatial.back().var;
  const auto is_no_epilogue = [&](const BlockRef& block) {
    return std::ranges::none_of(sch.reads(block), is_local);
  };
  std::vector<BlockRef> copies;
  for (const Expr& load : loads_using(stage.term(), column)) {
    const auto used = [&](const std::vector<Axis>& axes) {
      return filter(axes, [&](const Axis& axis) { return uses(load, axis.var); });
    };
    const bool is_constant =
        contains(context.constants, load->buffer) && load->buffer.size().as_int();
    const bool is_plain = reads_once(load, used(concat(stage.spatial, stage.reduce)), domain);
    const std::optional<Polynomial> pace =
        stage.reduce.empty() ? std::nullopt : stride_of(load, stage.reduce.back().var, domain);
    const bool has_near_rows = pace && pace->is_constant() &&
                               pace->constant() * load.type().bytes() <= choices.near_rows_bytes;
    // Open rows may be one, as for each token of a decoder, and then nothing repays the copy.
    const bool is_read_often = !(has_near_rows && tiled.problem.has_open_rows) &&
                               tiled.problem.rows >= choices.packing_reuse * tile.rows &&
                               (tiled.problem.columns > 2 * tile.columns() ||
                                (pace && pace->is_constant() && !has_near_rows));
    // A window reads each element of its image for one column, and its weights for every pixel.
    if (!tiled.is_contraction && !(is_constant && is_product_sum(stage))) continue;
    if (!uses_any(load, axis_vars(stage.reduce)) && stride_of(load, column, domain) == 1) continue;
    if (is_in_panels(load, stage, domain, choices.narrow_panel, tile.lanes)) continue;
    // One tile of rows reads each vector once, and can transpose it as cheaply as a copy could.
    const bool is_readable = stride_of(load, column, domain) == 1 ||
                             (tiled.problem.rows <= tile.rows && !tiled.problem.has_open_rows &&
                              runs_along_terms(load, stage, tile.lanes));
    if (is_constant && !is_plain && contains(load->args, column)) {
      context.attempt(sch, tiled.reduction, fmt::format("pack '{}'", load->buffer->name), [&] {
        copies.push_back(pack_whole(sch, tiled.reduction, load, column, tile, context));
      });
    }
    if (!is_plain || (!is_constant && !is_read_often && is_readable)) continue;

    const size_t position = used(stage.spatial).size() - 1;
    context.attempt(sch, tiled.reduction, fmt::format("pack '{}'", load->buffer->name), [&] {
      const BlockRef copy = sch.reindex_cache_read(
          tiled.reduction, index_of(sch.reads(tiled.reduction), load->buffer), "global",
          panel_layout(stage, load, tile));
      const std::vector<BlockRef> absorbed = absorb_producers(sch, copy, is_no_epilogue, context);
      schedule_copy(sch, copy, position, tile, is_constant, stride_of(load, column, domain) == 1,
                    context);
      context.chose(
          sch, tiled.reduction,
          fmt::format("packs '{}' {}", load->buffer->name, is_constant ? "once" : "in each call"));
      copies = concat(copies, concat(absorbed, {copy}));
      if (is_constant) context.constants.push_back(sch.writes(copy)[0]);
    });
  }
  return copies;
}

}  // namespace tw
