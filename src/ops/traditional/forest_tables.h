#pragma once

// A forest as tables, in which every step of every walk is the same instructions, with no branch:
//
//   at = slots[at].next + ((keys[slots[at].column] & slots[at].mask) > slots[at].bound)
//
// A row's *keys* are integers that its features give, one for each *column*. So the tree
//
//   if x0 <= 2.5 (a NaN passes):   if x1 in {3, 7}: A  else: B
//   else:                          C
//
// has a column with the ordinal of x0, where a NaN is the least integer, and one with a bit for
// each of x1 == 3 and x1 == 7. Its slots are
//
//   slot   column   mask   bound           next
//   0      rest     -1     B               0       A leaf leads to itself, since the column `rest`
//   1      rest     -1     A               1       is below every bound.
//   2      x1       0b11   0               0
//   3      rest     -1     C               3
//   4      x0       -1     ordinal(2.5)    2       The root.
//
// Equal subtrees share their slots, and equal leaves their scores. Each step leads to a lower slot.

#include "ops/traditional/forest.h"

namespace tw {

/// The members that one column has bits for. The next bit is for a NaN.
inline constexpr size_t kMembersPerColumn = 30;

struct ForestTables {
  struct Slot {
    int64_t column = 0;
    int64_t mask = -1;
    int64_t bound = 0;
    int64_t next = 0;

    friend bool operator==(const Slot&, const Slot&) = default;
  };

  struct SetColumn {
    int64_t feature = 0;
    std::vector<double> members;
  };

  struct Tree {
    int64_t root = 0;
    int64_t depth = 0;
  };

  /// The columns are the sets, then `rest`, and then a run of the features for each end at which
  /// some test puts a NaN. They are in order, and take in all that the sets have.
  std::vector<SetColumn> sets;
  Dims features;
  std::vector<bool> puts_missing_last;
  std::vector<Slot> slots;
  /// A leaf has `width` scores from its bound on: one if each tree serves one target, as in
  /// boosting, and otherwise one for each target.
  int64_t width = 1;
  std::vector<double> scores;
  /// The trees of each target, or all in one group.
  std::vector<std::vector<Tree>> groups;
  /// Changes no score.
  Tree idle;
};

/// `type` is that of the features: float32 or float64. Fails on a cycle or a position out of range.
ForestTables tabulate_forest(const Forest& forest, DType type);

}  // namespace tw
