#pragma once

// The steps of attention. Queries, keys and values are (batch, heads, positions, features).

#include "ops/attention/masks.h"

namespace tw {

/// From (batch, positions, heads * features), and back.
Buffer split_heads(GraphBuilder& graph, const Buffer& x, const Expr& heads);
Buffer merge_heads(GraphBuilder& graph, const Buffer& x);
/// Repeats each head in its place until there are `heads`.
Buffer repeat_heads(GraphBuilder& graph, const Buffer& x, const Expr& heads);

/// Keys and values as one tensor with a new first axis, and the keys (`part` 0) or values of one.
Buffer join_keys_and_values(GraphBuilder& graph, const Buffer& keys, const Buffer& values);
Buffer keys_or_values(GraphBuilder& graph, const Buffer& both, size_t part);

/// Scaled products of each query with each key; by default the scale is 1 / sqrt(features).
/// Here and below, several heads of queries may share one head of keys and values.
Buffer attention_scores(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                        std::optional<double> scale);
/// For each query, the sum of the values under its `weights`.
Buffer weigh_values(GraphBuilder& graph, const Buffer& weights, const Buffer& values);

struct AttentionOptions {
  std::optional<double> scale;
  /// If positive, a tanh keeps the scores below this magnitude.
  double cap = 0;
  KeyMask mask;
  /// By default that of the queries.
  std::optional<DType> softmax_type;
};

/// All but the result are (batch, heads, queries, keys).
struct AttentionSteps {
  Buffer scores;
  Buffer capped;
  Buffer masked;
  Buffer weights;
  Buffer result;
};

/// Scaled dot-product attention, in the type of the queries. A query that sees no key gives zeros.
AttentionSteps dot_product_attention(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                                     const Buffer& values, const AttentionOptions& options);

}  // namespace tw
