#pragma once

// Counting n-grams of tokens, as features for traditional machine learning.

#include "ops/axes.h"

namespace tw {

/// N-grams of one size.
struct Ngrams {
  int64_t size = 1;
  /// The tokens of each in turn.
  Dims tokens;
  /// The column of the result that counts each. No two may be the same.
  Dims columns;
};

/// Whether a feature is the count, the weight if the count is not zero, or the two multiplied.
enum class TermWeighting : std::uint8_t { Count, Presence, WeightedCount };

/// Takes (batch, tokens), and gives float32 with a column for each of `weights`. An n-gram's tokens
/// may lie evenly apart, with up to `skips` others between each two.
Buffer tf_idf(GraphBuilder& graph, const Buffer& tokens, const std::vector<Ngrams>& vocabulary,
              int64_t skips, const std::vector<float>& weights, TermWeighting weighting);

}  // namespace tw
