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

/// A convolution between two gates, in float32. Its state is an input of the graph that it updates
/// in place: the input at each position, in pages, so that a text can go on from any of them.
class GatedConvolution {
 public:
  /// `weights` are (channels, taps).
  GatedConvolution(GraphBuilder& graph, const std::string& name, const Buffer& weights,
                   const Expr& pages, PageTable table);

  /// Each row of `parts` has three thirds: the gate of the input, the gate of the output, and the
  /// input.
  RowRule apply(GraphBuilder& graph, const MatrixRule& parts) const;

 private:
  /// The inputs of an earlier position of the row's text.
  Row inputs_at(StageGroup& stages, const Expr& row, const Expr& position) const;

  PageTable table_;
  Buffer filter_;
  Buffer inputs_;
};

}  // namespace tw
