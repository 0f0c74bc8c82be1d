#pragma once

// The cost model that chooses the height of a strip, and which producers run inside it. It is
// arithmetic on estimates, and knows nothing of the IR. strips.cpp has a worked example.

#include "rules/context.h"

namespace tw {

/// One stage, over the whole of the loop that is being cut and of the loops around that.
struct StageCost {
  double cycles = 0;
  /// Of its result.
  double bytes = 0;
  /// How many steps of the cut loop it computes again at each cut.
  double halo = 0;
  /// Whether its rows go on past the end of the cut loop, so that a last strip is never short.
  bool overruns = false;
  // The rest is for contractions.
  /// What each strip loads as vectors.
  double weight_bytes = 0;
  /// The rows that one step gives each of its matrix products, and the bytes of a row.
  double rows_per_step = 0;
  double row_bytes = 0;
};

struct StripProblem {
  /// The extent of the loop to cut, and the steps that a strip must be a multiple of.
  int64_t steps = 1;
  int64_t unit = 1;
  bool is_open = false;
  /// The iterations of the loops around it: an estimate, and the fewest that there may be.
  int64_t outer = 1;
  int64_t sure_outer = 1;
  /// How many tasks a strip makes if no producer runs inside it.
  int64_t parts = 1;
  StageCost root;
  /// The producers that could run inside, each before its own, and those that could not.
  std::vector<StageCost> movable;
  std::vector<StageCost> fixed;
};

struct StripPlan {
  int64_t height = 1;
  /// How many of the movable producers run inside.
  size_t attached = 0;
  double cycles = 0;
};

StripPlan cheapest_strips(const StripProblem& problem, const RuleContext& context);

}  // namespace tw
