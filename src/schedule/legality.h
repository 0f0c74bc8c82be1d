#pragma once

// The proofs that primitives rest on. They look at accesses and do not trust axis kinds.

#include "arith/dependence.h"
#include "schedule/site.h"

namespace tw {

/// Whether `nest` is one whole reduction, whose terms the loops `vars` may take in any order.
bool only_reduce(const Stmt& nest, const std::vector<Var>& vars, const Analyzer& outer);

/// The loops that feed no reduce axis. Refuses unless they visit each output element once at most.
std::vector<For> output_loops(const Site& site, const std::vector<For>& loops,
                              const Analyzer& outer);

/// Refuses unless `reduces_within` holds.
void require_whole_reduction(const Site& site, const std::vector<For>& loops,
                             const Analyzer& outer);

/// Whether running `loops` under `predicate` binds the axes to each point of their domain once.
bool visits_each_point_once(const std::vector<Axis>& axes, const Expr& predicate,
                            const std::vector<For>& loops, const Analyzer& outer);

/// The loops whose variables appear in the bindings of these axes.
std::vector<For> loops_feeding(const std::vector<Axis>& axes, const std::vector<For>& loops);

/// Whether `loops` bind the block's reduce axes to each point of their domain once.
bool takes_every_term(const Block& block, const std::vector<For>& loops, const Analyzer& outer);

/// Whether the reduction starts and ends within `loops`, on loops that feed no spatial axis.
bool reduces_within(const Block& block, const std::vector<For>& loops, const Analyzer& outer);

/// The parts of `predicate` that use, or do not use, any of the variables.
Expr conjuncts_using(const Expr& predicate, const std::vector<Var>& vars, bool used = true);

}  // namespace tw
