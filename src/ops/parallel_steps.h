#pragma once

// Running totals and sorts as a few parallel loops, for the forms of operators that GPUs take.

#include "ops/procedure.h"

namespace tw {

/// Several sequences of one length, which do not depend on each other.
struct Sequences {
  Expr count;
  Expr length;

  /// Whether a thread for each would leave most of a GPU idle for long.
  bool are_few_and_long() const;
};

using SequenceRule = std::function<Expr(const Expr& sequence, const Expr& position)>;

/// An associative operation.
struct Monoid {
  Expr identity;
  std::function<Expr(const Expr&, const Expr&)> combine;
};

/// Sets each `place` to the total of the `term`s up to its position, inclusive.
void scan_in_parallel(Procedure& code, const Sequences& all, const Monoid& monoid,
                      const SequenceRule& term, const SequenceRule& place);

/// A strict total order of the positions in a sequence.
using Precedes = std::function<Expr(const Expr& sequence, const Expr& a, const Expr& b)>;

/// Gives the position of each rank below `wanted`.
SequenceRule sort_in_parallel(Procedure& code, const Sequences& all, const Expr& wanted,
                              const Precedes& precedes);

/// By bisection, for how many indices from 0 up `holds` is true. It is false from there to
/// `length`, which is at most 2 to the power of `bits`.
Expr count_leading(Procedure& code, const Expr& length, const Expr& bits,
                   const std::function<Expr(const Expr& index)>& holds);

/// The least number of bits that tell `count` things apart.
Expr bits_for(const Expr& count);

}  // namespace tw
