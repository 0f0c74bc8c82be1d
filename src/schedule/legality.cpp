#include "schedule/legality.h"

#include "arith/region.h"
#include "arith/solve.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"

namespace tw {

std::vector<Var> loops_without_dependence(const Buffer& buffer, const std::vector<For>& chain,
                                          const Analyzer& outer) {
  const std::vector<Access> accesses = accesses_to(buffer, chain.back().body);
  const Access& first = accesses.at(0);
  Analyzer context = inside_loops(outer, chain);
  std::vector<Var> unknowns = loop_vars(chain);
  Exprs indices;
  const auto like_first = [&](const Access& access) {
    return access.indices == first.indices && access.guard == first.guard &&
           loop_vars(access.loops) == loop_vars(first.loops);
  };
  if (std::ranges::all_of(accesses, like_first)) {
    context = inside_loops(context, first.loops).assuming(first.guard);
    unknowns = concat(unknowns, loop_vars(first.loops));
    indices = first.indices;
  } else {
    // Stand in for them all with one access that sweeps their hull.
    for (const std::optional<Interval>& side : hull(accesses, buffer.rank(), context)) {
      if (!side) continue;
      unknowns.push_back(make_index_var("offset"));
      context.bind(unknowns.back(), {0, side->span + 1});
      indices.push_back(side->min + unknowns.back());
    }
  }
  const std::vector<Var> fixed = determined_by(indices, unknowns, context);
  return filter(loop_vars(chain), [&](const Var& var) { return contains(fixed, var); });
}

bool visits_each_point_once(const std::vector<Axis>& axes, const Expr& predicate,
                            const std::vector<For>& loops, const Analyzer& outer) {
  const Exprs bindings = map(axes, [](const Axis& axis) { return axis.binding; });
  const VarMap inverse = solve(bindings, axis_vars(axes), loop_vars(loops),
                               inside_loops(outer, loops).assuming(predicate));
  if (inverse.size() != loops.size()) return false;
  Expr reached = predicate;
  for (const Axis& axis : axes) reached = reached & eq(axis.binding, axis.var);
  for (const For& loop : loops) {
    reached =
        reached & le(loop.range.min, loop.var) & lt(loop.var, loop.range.min + loop.range.extent);
  }
  Analyzer domain = outer;
  for (const Axis& axis : axes) domain.bind(axis.var, axis.domain);
  return domain.prove(substitute(reached, inverse));
}

std::vector<For> loops_feeding(const std::vector<Axis>& axes, const std::vector<For>& loops) {
  const Exprs bindings = map(axes, [](const Axis& axis) { return axis.binding; });
  return filter(loops, [&](const For& loop) { return uses(bindings, loop.var); });
}

bool reduces_within(const Block& block, const std::vector<For>& loops, const Analyzer& outer) {
  const std::vector<Axis> axes = block.axes_of(AxisKind::Reduce);
  const std::vector<For> own = loops_feeding(axes, loops);
  if (!loops_feeding(block.axes_of(AxisKind::Spatial), own).empty()) return false;
  if (!visits_each_point_once(axes, conjuncts_using(block.predicate, loop_vars(own)), own, outer)) {
    return false;
  }
  const VarMap start =
      zip_vars(loop_vars(own), map(own, [](const For& loop) { return loop.range.min; }));
  const Analyzer context = inside_loops(outer, loops);
  return std::ranges::all_of(axes, [&](const Axis& axis) {
    return context.prove_equal(substitute(axis.binding, start), axis.domain.min);
  });
}

Expr conjuncts_using(const Expr& predicate, const std::vector<Var>& vars, bool used) {
  return conjunction(
      filter(conjuncts(predicate), [&](const Expr& test) { return uses_any(test, vars) == used; }));
}

}  // namespace tw
