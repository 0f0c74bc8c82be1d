#include "schedule/legality.h"

#include "arith/region.h"
#include "arith/solve.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"

namespace tw {

bool visits_each_point_once(const std::vector<Axis>& axes, const Expr& predicate,
                            const std::vector<For>& loops, const Analyzer& outer) {
  const Exprs bindings = map(axes, [](const Axis& axis) { return axis.binding; });
  const VarMap inverse = solve(bindings, axis_vars(axes), loop_vars(loops),
                               inside_loops(outer, loops).assuming(predicate));
  if (inverse.size() != loops.size()) return false;
  Expr reached = predicate;
  for (const Axis& axis : axes) reached = reached & eq(axis.binding, axis.var);
  for (const For& loop : loops) reached = reached & in_range(loop.var, loop.range);
  Analyzer domain = outer;
  domain.bind(axes);
  return domain.prove(substitute(reached, inverse));
}

bool only_reduce(const Stmt& nest, const std::vector<Var>& vars, const Analyzer& outer) {
  const Block* block = block_of_nest(nest);
  const std::optional<Stage> stage = block != nullptr ? match_stage(*block) : std::nullopt;
  if (!stage || !stage->reduction) return false;
  std::vector<For> loops;
  for (const For* loop = nest.as<For>(); loop != nullptr; loop = loop->body.as<For>()) {
    loops.push_back(*loop);
  }
  const std::vector<Var> reducing = loop_vars(loops_feeding(stage->reduce, loops));
  return reduces_within(*block, loops, outer) &&
         std::ranges::all_of(vars, [&](const Var& var) { return contains(reducing, var); });
}

std::vector<For> output_loops(const Site& site, const std::vector<For>& loops,
                              const Analyzer& outer) {
  const Block& block = site.block();
  const std::vector<Var> reducing =
      loop_vars(loops_feeding(block.axes_of(AxisKind::Reduce), loops));
  std::vector<For> others =
      filter(loops, [&](const For& loop) { return !contains(reducing, loop.var); });
  const Analyzer inner = inside_loops(outer, loops).assuming(block.predicate);
  for (const Expr& output : site.outputs()) {
    const Exprs element = substitute(output->args, block.bindings());
    if (determined_by(element, loop_vars(others), inner).size() != others.size()) {
      site.refuse(
          "block '{}' may compute some elements of '{}' more than once in these loops. "
          "Take this step before the one that made it so.",
          block.name, output->buffer->name);
    }
  }
  for (const For& loop : others) {
    if (uses_any(loop.range.min + loop.range.extent, reducing)) {
      site.refuse("the bounds of loop '{}' depend on a reduction loop.", loop.var->name);
    }
  }
  return others;
}

void require_whole_reduction(const Site& site, const std::vector<For>& loops,
                             const Analyzer& outer) {
  if (reduces_within(site.block(), loops, outer)) return;
  site.refuse(
      "block '{}' must start and end its reduction within the loops concerned, and those "
      "that feed its reduce axes must feed no spatial axis. Choose a loop further out, or "
      "take this step earlier.",
      site.block().name);
}

std::vector<For> loops_feeding(const std::vector<Axis>& axes, const std::vector<For>& loops) {
  const Exprs bindings = map(axes, [](const Axis& axis) { return axis.binding; });
  return filter(loops, [&](const For& loop) { return uses(bindings, loop.var); });
}

bool takes_every_term(const Block& block, const std::vector<For>& loops, const Analyzer& outer) {
  const std::vector<Axis> axes = block.axes_of(AxisKind::Reduce);
  const std::vector<For> own = loops_feeding(axes, loops);
  return visits_each_point_once(axes, conjuncts_using(block.predicate, loop_vars(own)), own, outer);
}

bool reduces_within(const Block& block, const std::vector<For>& loops, const Analyzer& outer) {
  const std::vector<Axis> axes = block.axes_of(AxisKind::Reduce);
  const std::vector<For> own = loops_feeding(axes, loops);
  const std::vector<Var> vars = loop_vars(own);
  if (!loops_feeding(block.axes_of(AxisKind::Spatial), own).empty()) return false;
  const VarMap start = zip_vars(vars, map(own, [](const For& loop) { return loop.range.min; }));
  const Analyzer context = inside_loops(outer, loops);
  for (const Axis& axis : axes) {
    if (!context.prove_equal(substitute(axis.binding, start), axis.domain.min)) return false;
  }
  if (takes_every_term(block, loops, outer)) return true;
  // A guard may skip later terms, as long as the first is taken, and taken once.
  const Exprs bindings = map(axes, [](const Axis& axis) { return axis.binding; });
  Analyzer has_terms = outer;
  has_terms.bind(axes);
  const auto may_be_skipped = [&](const For& loop) {
    return uses_any(loop.range.min + loop.range.extent, loop_vars(loops)) ||
           !has_terms.prove(lt(0, loop.range.extent));
  };
  return std::ranges::none_of(own, may_be_skipped) && !block.predicate->has_data &&
         determined_by(bindings, vars, context.assuming(block.predicate)).size() == vars.size() &&
         context.assuming(conjuncts_using(block.predicate, vars, false))
             .prove(substitute(conjuncts_using(block.predicate, vars), start));
}

Expr conjuncts_using(const Expr& predicate, const std::vector<Var>& vars, bool used) {
  return conjunction(
      filter(conjuncts(predicate), [&](const Expr& test) { return uses_any(test, vars) == used; }));
}

}  // namespace tw
