#pragma once

// Finds the sums that a rewrite must leave as they are. Most results can absorb a change in
// rounding, but not all: a mask that a filter of ones has grown is off by 5e-5 instead of 0, and so
// `> 0` gives the wrong answer, as does a cast of the count 8.99999 to an integer.

#include "graph/graph.h"

namespace tw {

class ExactSums {
 public:
  /// It looks into bodies too.
  explicit ExactSums(const Graph& graph);

  /// Whether a comparison, a rounding or a cast to an integer reads the value, at once or after any
  /// work but another contraction.
  bool is_compared(const Buffer& value) const { return compared_.contains(value); }
  /// Whether the constant holds small whole numbers, perhaps scaled, as a filter or a quantiser
  /// gives them. The direct sum of such products is often exact.
  bool is_coarse(const Buffer& weights) const;

 private:
  void trace(const Node& node);

  Graph graph_;
  std::map<Buffer, size_t> writers_;
  std::set<Buffer> compared_;
};

}  // namespace tw
