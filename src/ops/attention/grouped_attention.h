#pragma once

// Attention over a cache that the caller passes in and takes back, in which each sample has a
// length of its own. All of these tensors are (batch, heads, positions, features).

#include "ops/attention/masks.h"

namespace tw {

/// A position for each sample, and the greatest of them as a size.
struct SamplePositions {
  Buffer each;
  Expr most;
};
/// `positions` is a vector of int64, none of them negative.
SamplePositions with_greatest(GraphBuilder& graph, const Buffer& positions);

/// A cache of `capacity` positions with the given name: `past` up to `starts`, then `fresh`, then
/// zeros. Given the memory of `past`, it copies nothing, and clears only what attention reads.
Buffer append_to_cache(GraphBuilder& graph, const Buffer& past, const Buffer& fresh,
                       const SamplePositions& starts, const Expr& capacity,
                       const std::string& name);

struct GroupedAttention {
  /// The position of each sample's first query.
  SamplePositions starts;
  /// The number of keys of each sample, and how many positions of the cache may be read.
  Buffer lengths;
  Expr readable;
  KeyWindow window;
  std::optional<double> scale;
  /// If positive, a tanh keeps the scores below this magnitude.
  double cap = 0;
  /// Added to the scores, against which it broadcasts. It may be null.
  Buffer bias;
  /// For each head, the score of a key without a value. It may be null.
  Buffer sinks;
};

/// A cache with room for little more than the window. Once it is full, it drops all that has left
/// the window, and moves the rest to its start.
class WindowCache {
 public:
  /// Makes the starts and the lengths in `how` count from the first position that the cache holds.
  WindowCache(GraphBuilder& graph, const Expr& capacity, GroupedAttention& how);

  /// What is kept of the past cache with the new positions after it.
  Buffer evict(GraphBuilder& graph, const Buffer& appended) const;

 private:
  Expr capacity_;
  /// For each sample, the first row of `appended` to keep, and the end of them.
  Buffer firsts_;
  Buffer ends_;
};

/// Several heads of queries share each head of the cache, and read it together. No work goes into
/// keys that the window hides from a whole tile of queries. Gives (batch, queries, all features).
Buffer attend_in_groups(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                        const Buffer& values, const GroupedAttention& how);

}  // namespace tw
