#pragma once

// Which tokens go to which expert. A *visit* is one token at one of its experts. Visits are sorted
// by expert, so that each expert's weights are read once for all of its tokens.
//
//   picks (3, 0), (3, 1)    tokens  0 1 0 1    places (2, 0), (3, 1)
//                           runs    (expert 0, from 0, 1 visit), (1, 1, 1), (3, 2, 2), (0, 0, 0)

#include "graph/builder.h"

namespace tw {

struct Routes {
  int64_t experts = 0;
  /// For each visit, its token.
  Buffer tokens;
  /// For each token and each of its picks, the visit.
  Buffer places;
  /// Three entries for each expert that could have visits: its number, its first visit, and how
  /// many it has. Those that have none come last.
  Buffer runs;
};

/// Each row of `picks` names different experts. They are not checked.
Routes route(GraphBuilder& graph, const Buffer& picks, int64_t experts);

/// For each token, the sum of its visits' rows of `x`, weighted by `shares`, which is like the
/// picks.
Buffer combine_visits(GraphBuilder& graph, const Buffer& x, const Buffer& shares,
                      const Routes& routes);

}  // namespace tw
