#include "rules/elementwise.h"

#include "arith/estimate.h"
#include "ir/tables.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"
#include "rules/tile_shape.h"

namespace tw {
namespace {

/// The loops of a table are unrolled into at most this many formulas.
constexpr int64_t kMaxFormulas = 64;
/// A long run is cut into tasks of this many elements.
constexpr int64_t kTaskElements = 2048;

/// A stage in terms of its loops instead of its axes.
struct LoopView {
  Expr target;
  Expr value;
  Expr predicate;
  Analyzer context;
};

LoopView view_of(const Schedule& sch, const BlockRef& ref) {
  const Site site(sch.func(), "elementwise", ref);
  const Stage stage = site.stage();
  const VarMap bindings = site.block().bindings();
  return {substitute(stage.buffer[stage.indices], bindings), substitute(stage.value, bindings),
          site.block().predicate, site.context().keeping_unit_loops()};
}

/// The loops that choose a table's formula, and the one along which another table feeds it: the
/// row pass and the column pass of a 2-D transform are unrolled together.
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

bool can_merge(const LoopView& view, const For& outer, const For& inner) {
  const std::vector<Var> both = {outer.var, inner.var};
  const Expr outside_loads = rewrite(
      view.value, [](const Expr& e) { return e->buffer ? make_value_var("x", e.type()) : e; });
  return !uses_any(outside_loads, both) && !uses_any(view.predicate, both) &&
         is_contiguous(concat(loads_in(view.value), {view.target}),
                       {.var = outer.var, .domain = outer.range},
                       {.var = inner.var, .domain = inner.range}, view.context);
}

}  // namespace

size_t count_table_loops(const Schedule& sch, const BlockRef& block) {
  return table_loops(sch, block).size();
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

ElementwiseLoops vectorize_elementwise(Schedule& sch, const BlockRef& block, Loops loops,
                                       const CpuShape& cpu) {
  const LoopView view = view_of(sch, block);
  const Loops tables = table_loops(sch, block);
  Loops cases;
  for (; !loops.empty() && contains(tables, loops.back()); loops.pop_back()) {
    cases.insert(cases.begin(), loops.back());
    sch.unroll(loops.back());
  }
  if (loops.empty()) return {};
  size_t first = loops.size() - 1;
  // Merged loops would hide from a producer which part of it each step needs.
  const bool is_ragged =
      sch.get(loops.back()).range.extent.as_int().value_or(1) % cpu.lanes(kFloat32) != 0;
  while (first > 0 && (cases.empty() || is_ragged) &&
         can_merge(view, sch.get(loops[first - 1]), sch.get(loops[first])))
    --first;
  const LoopRef run = fuse_loops(sch, slice(loops, first));
  const Expr extent = sch.get(run).range.extent;
  const int64_t lanes =
      lanes_for_length(extent.as_int().value_or(INT32_MAX), view.value.type(), cpu);
  const bool is_long = estimate(extent) > 2 * kTaskElements || (!extent.as_int() && first == 0);
  const Loops parts =
      sch.split(run, is_long ? Exprs{{}, kTaskElements / lanes, lanes} : Exprs{{}, lanes});
  sch.reorder(concat(cases, {parts.back()}));
  sch.vectorize(parts.back());
  return {concat(slice(loops, 0, first), slice(parts, 0, is_long ? 1 : 0)), parts[parts.size() - 2],
          lanes};
}

}  // namespace tw
