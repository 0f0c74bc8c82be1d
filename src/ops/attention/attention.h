#pragma once

// The steps of attention. Queries, keys and values are (batch, heads, positions, features).

#include "graph/builder.h"

namespace tw {

/// From (batch, positions, heads * features), and back.
Buffer split_heads(GraphBuilder& graph, const Buffer& x, const Expr& heads);
Buffer merge_heads(GraphBuilder& graph, const Buffer& x);
/// Repeats each head in its place until there are `heads`.
Buffer repeat_heads(GraphBuilder& graph, const Buffer& x, const Expr& heads);

/// Scaled products of each query with each key; by default the scale is 1 / sqrt(features).
/// Here and below, several heads of queries may share one head of keys and values.
Buffer attention_scores(GraphBuilder& graph, const Buffer& queries, const Buffer& keys,
                        std::optional<double> scale);
/// For each query, the sum of the values under its `weights`.
Buffer weigh_values(GraphBuilder& graph, const Buffer& weights, const Buffer& values);

}  // namespace tw
