#include "arith/dependence.h"

#include <functional>

#include "arith/region.h"
#include "arith/solve.h"

namespace tw {
namespace {

std::vector<Var> counters(const std::vector<For>& loops) {
  return map(loops, std::mem_fn(&For::var));
}

/// Whether they differ in some dimension, in whichever iterations of `chain` each is made.
bool never_meet(const Access& a, const Access& b, const std::vector<For>& chain,
                const Analyzer& outer) {
  for (size_t dim = 0; dim < a.indices.size(); ++dim) {
    if (a.indices[dim] == b.indices[dim] || a.indices[dim]->has_data || b.indices[dim]->has_data)
      continue;
    const auto first = relax(a.indices[dim], concat(chain, a.loops), outer);
    const auto second = relax(b.indices[dim], concat(chain, b.loops), outer);
    if (!first || !second) continue;
    for (const Expr& order : {lt(first->max, second->min), lt(second->max, first->min)}) {
      if (!order->has_data && outer.prove(order)) return true;
    }
  }
  return false;
}

/// Leaves out the reads of what the loops never write, such as the row before, or a pivot.
std::vector<Access> accesses_that_may_clash(const Buffer& buffer, const std::vector<For>& chain,
                                            const Analyzer& outer) {
  const std::vector<Access> all = accesses_to(buffer, chain.back().body);
  const std::vector<Access> writes = filter(all, std::mem_fn(&Access::is_write));
  return filter(all, [&](const Access& access) {
    const auto is_apart = [&](const Access& write) {
      return never_meet(access, write, chain, outer);
    };
    return access.is_write || writes.empty() || !std::ranges::all_of(writes, is_apart);
  });
}

/// The loops on which two of these accesses to one element always agree.
std::vector<Var> loops_agreed_on(const Buffer& buffer, const std::vector<Access>& accesses,
                                 const std::vector<For>& chain, const Analyzer& outer) {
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

}  // namespace

std::vector<Var> loops_without_dependence(const Buffer& buffer, const std::vector<For>& chain,
                                          const Analyzer& outer) {
  return loops_agreed_on(buffer, accesses_that_may_clash(buffer, chain, outer), chain, outer);
}

bool is_independent(const Buffer& buffer, const For& loop, const Analyzer& outer) {
  return accesses_to(buffer, loop.body).empty() ||
         !loops_without_dependence(buffer, {loop}, outer).empty();
}

bool is_private_to_iterations(const Buffer& buffer, const For& loop, const Analyzer& outer) {
  const std::vector<Access> accesses = accesses_to(buffer, loop.body);
  return accesses.empty() || !loops_agreed_on(buffer, accesses, {loop}, outer).empty();
}

}  // namespace tw
