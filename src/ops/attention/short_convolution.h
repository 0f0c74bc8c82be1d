#pragma once

// Causal convolutions of each channel with a few taps, which some layers have in place of
// attention.

#include "ops/attention/page_table.h"
#include "ops/stage_group.h"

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

/// The same in float32 for rows of many texts. `x` is (rows, channels), and `weights` (channels,
/// taps). It adds an input to the graph that it updates in place: `x` at each position, in pages,
/// so that a text can go on from any of them.
Buffer paged_convolution(GraphBuilder& graph, const std::string& name, const Buffer& x,
                         const Buffer& weights, const Expr& pages, const PageTable& table);

}  // namespace tw
