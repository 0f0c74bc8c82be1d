#pragma once

// Attention for training. Its weights are not kept: the backward pass works them out again, a tile
// of queries at a time, from one number for each query.

#include "ops/axes.h"

namespace tw {

struct AttentionProblem {
  /// These three are (batch, heads, positions, features). Queries may share heads of the other two.
  Buffer queries;
  Buffer keys;
  Buffer values;
  /// Added to the scores, against which it broadcasts. It may be null.
  Buffer bias;
  Expr scale;
  /// Whether a query sees only the keys up to its own position.
  bool is_causal = false;
};

struct Attended {
  Buffer result;
  /// For each query, the logarithm of the sum of the exponentials of its scores. A query that sees
  /// no key has zeros in both.
  Buffer log_totals;
};
Attended attend_for_training(GraphBuilder& graph, const AttentionProblem& problem);

struct AttentionGradients {
  Buffer queries;
  Buffer keys;
  Buffer values;
};
/// `gradient` is that of the result.
AttentionGradients attention_gradients(GraphBuilder& graph, const AttentionProblem& problem,
                                       const Attended& forward, const Buffer& gradient);

}  // namespace tw
