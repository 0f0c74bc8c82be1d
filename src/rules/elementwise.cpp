#include "rules/elementwise.h"

#include "ir/tables.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// A 2-D transform has at most this many formulas.
constexpr int64_t kMaxFormulas = 81;

}  // namespace

LoopView view_of(const Schedule& sch, const BlockRef& ref) {
  const Site site(sch.func(), "elementwise", ref);
  const Stage stage = site.stage();
  const VarMap bindings = site.block().bindings();
  return {substitute(stage.buffer[stage.indices], bindings), substitute(stage.value, bindings),
          site.block().predicate, site.context().keeping_unit_loops()};
}

Loops table_loops(const Schedule& sch, const BlockRef& block) {
  const LoopView view = view_of(sch, block);
  const Loops own = own_loops(sch, block);
  Loops found = filter(own, [&](const LoopRef& loop) {
    return is_table_axis(view.value, loop.var, sch.get(loop).range.extent);
  });
  for (const BlockRef& producer :
       found.empty() ? std::vector<BlockRef>() : sch.get_producers(block)) {
    const std::optional<Stage> stage = match_stage(sch.get(producer));
    if (!stage || !stage->is_dense()) continue;
    for (const Axis& axis : table_axes(*stage)) {
      const Exprs loads = loads_of(view.value, stage->buffer);
      const size_t dim = index_of(stage->indices, axis.var);
      if (loads.empty() || dim == stage->indices.size()) continue;
      const LoopRef loop{loads[0].arg(dim)};
      if (contains(own, loop) &&
          product(extents_of(sch, concat(found, {loop}))).as_int() <= kMaxFormulas)
        push_unique(found, loop);
    }
  }
  return found;
}

Loops order_by_output(Schedule& sch, const BlockRef& block, bool tables_last) {
  const Loops last = tables_last ? table_loops(sch, block) : Loops();
  const LoopView view = view_of(sch, block);
  const Loops written = own_loops(sch, block);
  Loops loops = written;
  const auto rank = [&](const LoopRef& ref) {
    const For loop = sch.get(ref);
    size_t dim = view.target->args.size();
    while (dim > 0 && !uses(view.target.arg(dim - 1), loop.var)) --dim;
    return std::tuple(contains(last, ref), loop.range.extent.as_int() != 1, dim,
                      index_of(written, ref));
  };
  std::ranges::sort(loops, {}, rank);
  sch.reorder(loops);
  return loops;
}

}  // namespace tw
