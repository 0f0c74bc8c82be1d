#pragma once

// Attention that carries a state of fixed size in place of a growing cache.

#include "graph/builder.h"

namespace tw {

/// `past`, which must have this shape, or zeros of this type if it is null.
Buffer state_or_zeros(GraphBuilder& graph, const Buffer& past, DType type, const Exprs& shape);

/// In float32, as (batch, heads, positions, features). The queries may have a multiple of the
/// heads.
struct DeltaRule {
  Buffer queries;
  Buffer keys;
  Buffer values;
  /// The logarithm of how much of the state stays, for a head or for each feature of a key. Null
  /// keeps it all.
  Buffer decay;
  /// How far what the state recalls for a key moves towards its value. Null adds the value.
  Buffer rate;
};

struct LinearAttentionOptions {
  /// Of the result, and of the states if there is no past one.
  DType type;
  /// By default 1 / sqrt(features).
  std::optional<double> scale;
  bool keeps_states = false;
};

struct LinearAttention {
  /// (batch, positions, heads * value features)
  Buffer result;
  /// (batch, heads, key features, value features)
  Buffer state;
  /// The state after each position, along a new axis 1, if they are kept.
  Buffer states;
};

/// Takes the positions one after another, starting from the state `past`, which may be null.
LinearAttention linear_attention(GraphBuilder& graph, const DeltaRule& rule, const Buffer& past,
                                 const LinearAttentionOptions& options);

}  // namespace tw
