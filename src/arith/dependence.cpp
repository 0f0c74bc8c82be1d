#include "arith/dependence.h"

#include <functional>

#include "arith/region.h"
#include "arith/solve.h"

namespace tw {
namespace {

std::vector<Var> counters(const std::vector<For>& loops) {
  return map(loops, std::mem_fn(&For::var));
}

}  // namespace

std::vector<Var> loops_without_dependence(const Buffer& buffer, const std::vector<For>& chain,
                                          const Analyzer& outer) {
  const std::vector<Access> accesses = accesses_to(buffer, chain.back().body);
  const Access& first = accesses.at(0);
  Analyzer context = outer;
  for (const For& loop : chain) context.bind(loop.var, loop.range);
  std::vector<Var> unknowns = counters(chain);
  Exprs indices;
  const auto like_first = [&](const Access& access) {
    return access.indices == first.indices && counters(access.loops) == counters(first.loops);
  };
  if (std::ranges::all_of(accesses, like_first)) {
    for (const For& loop : first.loops) context.bind(loop.var, loop.range);
    for (const Expr& test : conjuncts(first.guard)) {
      const auto has_it = [&](const Access& each) { return contains(conjuncts(each.guard), test); };
      if (std::ranges::all_of(accesses, has_it)) context.assume(test);
    }
    unknowns = concat(unknowns, counters(first.loops));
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
  return filter(counters(chain), [&](const Var& var) { return contains(fixed, var); });
}

bool is_independent(const Buffer& buffer, const For& loop, const Analyzer& outer) {
  return accesses_to(buffer, loop.body).empty() ||
         !loops_without_dependence(buffer, {loop}, outer).empty();
}

}  // namespace tw
