#pragma once

// Causal convolutions of each channel with a few taps, which some layers have in place of
// attention.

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

/// A convolution between two gates, in float32. Its state is an input of the graph that it updates
/// in place: a ring with the latest inputs, so that a caller can step back.
class GatedConvolution {
 public:
  /// `weights` are (channels, taps). The ring must have room for one call's tokens and the taps.
  GatedConvolution(GraphBuilder& graph, const std::string& name, const Buffer& weights,
                   int64_t ring_positions);

  /// Each of the `tokens` rows of `parts` has three thirds: the gate of the input, the gate of the
  /// output, and the input. The first token is at `position`.
  MatrixRule apply(GraphBuilder& graph, const MatrixRule& parts, const Expr& position,
                   const Expr& tokens) const;

 private:
  Buffer filter_;
  Buffer ring_;
};

}  // namespace tw
