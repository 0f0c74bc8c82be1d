#pragma once

// The proofs that primitives rest on. They look at accesses and do not trust axis kinds.

#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace tw {

/// Of a chain of nested loops, those on which two accesses to one element of `buffer` always agree.
/// Such a loop carries no dependence through the buffer. `outer` is what is known around the chain.
std::vector<Var> loops_without_dependence(const Buffer& buffer, const std::vector<For>& chain,
                                          const Analyzer& outer);

/// Whether running `loops` under `predicate` binds the axes to each point of their domain once.
bool visits_each_point_once(const std::vector<Axis>& axes, const Expr& predicate,
                            const std::vector<For>& loops, const Analyzer& outer);

/// The loops whose variables appear in the bindings of these axes.
std::vector<For> loops_feeding(const std::vector<Axis>& axes, const std::vector<For>& loops);

/// Whether the reduction runs over its whole domain within `loops`, starting at its first point,
/// on loops that feed no spatial axis.
bool reduces_within(const Block& block, const std::vector<For>& loops, const Analyzer& outer);

/// The parts of `predicate` that use, or do not use, any of the variables.
Expr conjuncts_using(const Expr& predicate, const std::vector<Var>& vars, bool used = true);

}  // namespace tw
