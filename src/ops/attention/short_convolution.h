#pragma once

// Causal convolutions of each channel with a few taps, which some layers have in place of
// attention.

#include "graph/builder.h"

namespace tw {

struct CausalFilter {
  /// (channels, 1, taps)
  Buffer weights;
  /// One for each channel, or null.
  Buffer bias;
  int64_t dilation = 1;
  bool applies_silu = false;
};

struct Convolved {
  Buffer result;
  /// The next call's `past`.
  Buffer state;
};

/// `x` is (batch, channels, positions). `past` has the positions before it that the filter reaches,
/// or is null for zeros.
Convolved causal_convolution(GraphBuilder& graph, const Buffer& x, const CausalFilter& filter,
                             const Buffer& past);

}  // namespace tw
