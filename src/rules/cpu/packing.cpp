#include "rules/cpu/packing.h"

#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/cpu/threads.h"
#include "rules/patterns.h"
#include "rules/producers.h"

namespace tw {
namespace {

/// Packing a run-time operand pays once its panels are read by this many tiles.
constexpr int64_t kMinReuse = 8;

/// No tile gains from panels that are narrower than this.
constexpr int64_t kNarrowPanel = 32;

/// Whether the operand comes as narrow panels, each of which is read from start to end.
bool is_in_panels(const Expr& load, const Stage& stage, const Analyzer& domain) {
  const Axis& column = stage.spatial.back();
  return column.domain.extent.as_int() == kNarrowPanel &&
         stride_of(load, column.var, domain) == 1 &&
         is_contiguous({load}, stage.reduce.back(), column, domain);
}

/// The copy's loops are the axes that it uses: batch..., column, reduce...
void schedule_copy(Schedule& sch, const BlockRef& copy, size_t column, const TileShape& tile,
                   bool is_constant, const Target& target) {
  const Loops loops = own_loops(sch, copy);
  // A constant is packed once, so compiling the copy quickly matters more than running it quickly.
  const Loops parts = sch.split(
      loops[column], is_constant ? Exprs{{}, tile.columns()} : Exprs{{}, tile.vectors, tile.lanes});
  const Loops outer = concat(slice(loops, 0, column), {parts[0]});
  sch.reorder(concat(concat(outer, slice(loops, column + 1)), slice(parts, 1)));
  if (!is_constant) sch.vectorize(parts.back());
  share_among_threads(sch, outer, instances(sch, copy), target);
}

}  // namespace

std::vector<BlockRef> pack_operands(Schedule& sch, const TiledReduction& tiled,
                                    const TileShape& tile, const Target& target,
                                    const std::vector<Buffer>& constants) {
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
    const bool is_constant = contains(constants, load->buffer) && load->buffer.size().as_int();
    const bool is_plain = reads_once(load, used(concat(stage.spatial, stage.reduce)), domain);
    const bool is_read_often =
        tiled.problem.rows >= kMinReuse * tile.rows && tiled.problem.columns > 2 * tile.columns();
    if (is_in_panels(load, stage, domain)) continue;
    if (!is_plain || (!is_constant && !is_read_often && stride_of(load, column, domain) == 1))
      continue;

    Exprs panels = axis_vars(used(stage.spatial));
    const size_t position = panels.size() - 1;
    panels.back() = column / tile.columns();
    panels = concat(concat(panels, axis_vars(used(stage.reduce))), {column % tile.columns()});
    const auto layout = [&](const Exprs& axes) {
      return substitute(panels, zip_vars(axis_vars(concat(stage.spatial, stage.reduce)), axes));
    };
    attempt(sch, [&] {
      const BlockRef copy = sch.reindex_cache_read(
          tiled.reduction, index_of(sch.reads(tiled.reduction), load->buffer), "global", layout);
      const std::vector<BlockRef> absorbed = absorb_producers(sch, copy, is_no_epilogue);
      schedule_copy(sch, copy, position, tile, is_constant, target);
      copies = concat(copies, concat(absorbed, {copy}));
    });
  }
  return copies;
}

}  // namespace tw
