#pragma once

// Questions that the rules ask about blocks and their accesses.

#include "arith/analyzer.h"
#include "ir/stage.h"
#include "schedule/site.h"

namespace tw {

/// What is known inside a stage.
Analyzer domain_of(const Stage& stage);

/// How many elements apart `load` reads for neighbouring values of `axis`, if that is the same
/// everywhere.
std::optional<Polynomial> stride_of(const Expr& load, const Var& axis, const Analyzer& domain);

/// Whether stepping past the end of `inner` reaches the same element as one step of `outer`.
bool is_contiguous(const Exprs& loads, const Axis& outer, const Axis& inner,
                   const Analyzer& domain);

/// Whether `load` reads no element twice as the axes run.
bool reads_once(const Expr& load, const std::vector<Axis>& axes, const Analyzer& domain);

/// The loads that vary along `axis`.
Exprs loads_using(const Expr& e, const Var& axis);

/// Whether the stage sums a product, and each operand stays the same along some spatial axis.
bool reuses_operands(const Stage& stage);

/// Whether the block is a stage that computes a table of formulas.
bool is_table(const Schedule& sch, const BlockRef& block);

/// The innermost loops around the block that hold nothing else.
Loops own_loops(const Schedule& sch, const BlockRef& block);
Exprs extents_of(const Schedule& sch, const Loops& loops);
/// An estimate of how often the block runs.
double instances(const Schedule& sch, const BlockRef& block);

/// Tries a group of primitives, and undoes them all if one is refused or `steps` returns false.
template <class State, class Steps>
bool attempt(State& state, const Steps& steps) {
  const State before = state;
  try {
    if constexpr (std::is_void_v<decltype(steps())>) {
      steps();
      return true;
    } else if (steps()) {
      return true;
    }
  } catch (const ScheduleError&) {  // NOLINT(bugprone-empty-catch): a simpler rule comes next.
  }
  state = before;
  return false;
}

}  // namespace tw
