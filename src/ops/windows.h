#pragma once

// Convolution and pooling over any number of dimensions. Inputs are (batch, channel, space...).

#include "ops/axes.h"

namespace tw {

enum class Padding : std::uint8_t {
  Explicit,
  /// The output has ceil(input / stride) positions. An odd amount puts the extra after, or before.
  SameUpper,
  SameLower,
};

/// Each list has one entry per spatial dimension.
struct Window {
  Exprs kernel;
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
  Padding padding = Padding::Explicit;
  /// Keeps a last window that overhangs the padding, if it starts before the input ends.
  bool ceil_mode = false;

  /// With no gaps and no padding.
  static Window dense(Exprs kernel);
};

/// Fails unless the window makes sense for this many spatial dimensions.
void validate(const Window& window, size_t count);
/// How many places the window takes along each of the extents `space`.
Exprs window_positions(GraphBuilder& graph, const Exprs& space, const Window& window);

/// `weights` are (outputs, inputs / groups, kernel...). The bias is added before the sum is
/// narrowed.
Buffer convolve(GraphBuilder& graph, const Buffer& x, const Buffer& weights, const Window& window,
                int64_t groups, const Buffer& bias = {});
Buffer max_pool(GraphBuilder& graph, const Buffer& x, const Window& window);
/// Where in the flattened `x` each of the `peaks` that `max_pool` found first occurs.
Buffer peak_positions(GraphBuilder& graph, const Buffer& x, const Buffer& peaks,
                      const Window& window);
/// The same within each channel's own plane.
Buffer peak_places(GraphBuilder& graph, const Buffer& x, const Buffer& peaks, const Window& window);
/// Renumbers those positions, in an `x` of this shape, with the first spatial axis as the fastest.
Buffer column_major_positions(GraphBuilder& graph, const Buffer& positions, const Exprs& shape);
Buffer norm_pool(GraphBuilder& graph, const Buffer& x, const Window& window, int64_t p);

/// What the sum of a window is divided by: the number of its taps, unless one is `fixed`.
struct Divisor {
  bool counts_padding = false;
  Expr fixed;

  /// For the window at these spatial indices, in an input with the extents `space`.
  ElementRule over(GraphBuilder& graph, const Exprs& space, const Window& window) const;
};
Buffer average_pool(GraphBuilder& graph, const Buffer& x, const Window& window,
                    const Divisor& divisor);

}  // namespace tw
