#pragma once

// A reduction seen as a tuple of accumulators, with a way to merge two partial results.

#include "schedule/site.h"
#include "schedule/updates.h"

namespace tw {

struct Accumulator {
  /// A load of the element that holds it.
  Expr element;
  Expr init;
  /// Its next value, given that every accumulator still has its old one.
  Expr update;
  /// What a partial result starts from.
  Expr partial_init;
  /// Present if it is a sum, a product or the like, and independent of the others.
  std::optional<Reduction> plain;
};

struct Combiner {
  std::vector<Accumulator> accumulators;
  /// The next values of the accumulators, given one partial result for each.
  std::function<Exprs(const Exprs& parts)> merge;
  /// Holds an accumulator that the block did not have: the position of the winner of an argmax,
  /// where the index that it records cannot settle a tie.
  Buffer extra;
};

/// Refuses unless the block is made of plain reductions, and at most one argmax or argmin.
/// `position` counts the block's steps in the order that its loops take them.
Combiner match_combiner(const Site& site, const Expr& position);

/// The update, made to leave the accumulator alone where `active` does not hold.
Expr masked_update(const Reduction& reduction, const Expr& accumulator, const Expr& active);

}  // namespace tw
