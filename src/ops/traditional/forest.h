#pragma once

// Ensembles of decision trees.

#include "graph/builder.h"

namespace tw {

struct Forest {
  /// How a feature compares with the threshold, or whether it is among the members.
  enum class Test : std::uint8_t { AtMost, Below, AtLeast, Above, Among, NotAmong };

  /// A position among the branches, or among the leaves.
  struct Child {
    bool is_leaf = false;
    int64_t position = 0;
  };

  struct Branch {
    Test test = Test::AtMost;
    int64_t feature = 0;
    double threshold = 0;
    std::vector<double> members;
    /// Whether a NaN passes the test, whatever the comparison gives.
    bool passes_missing = false;
    Child if_true;
    Child if_false;
  };

  /// What a leaf gives to one target.
  struct Vote {
    int64_t target = 0;
    double weight = 0;
  };

  std::vector<Branch> branches;
  std::vector<std::vector<Vote>> leaves;
  std::vector<Child> roots;
  int64_t targets = 1;
  /// Sum, Min or Max.
  Reducer combiner = Reducer::Sum;
};

/// Takes (rows, features), and gives (rows, targets) in float64: the votes of the leaves that each
/// row reaches, combined. A target without a vote gets 0.
Buffer forest_scores(GraphBuilder& graph, const Buffer& x, const Forest& forest);

}  // namespace tw
