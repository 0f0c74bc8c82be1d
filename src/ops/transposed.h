#pragma once

// The adjoints of sliding windows, which spread each element over a window of the result. Their
// sums gather, so that no two threads write one element.

#include "ops/windows.h"

namespace tw {

/// Which part of all that the windows cover is kept. If `space` is empty, the window's own
/// padding is cropped, and "same" padding leaves the input's extent times the stride.
struct Spread {
  /// How much is added to the end of each spatial axis before it is cropped.
  Dims extra;
  /// The spatial extents of the result, or none.
  Dims space;
};
/// `weights` are (inputs, outputs / groups, kernel...), and `bias` may be null.
Buffer convolve_transposed(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                           const Buffer& bias, const Window& window, int64_t groups,
                           const Spread& spread);

/// The same for a result with the extents `space`, which starts `before` elements into the
/// uncropped one.
Buffer convolve_by_phases(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                          const Buffer& bias, const Window& window, int64_t groups,
                          const Exprs& before, const Exprs& space);

/// Adds up overlapping windows. `columns` is (batch, channels * taps, positions).
Buffer fold_columns(GraphBuilder& graph, const Buffer& columns, const Window& window,
                    const Exprs& space);

/// The least shape that this window pools to that of `x`.
Exprs unpooled_shape(const Buffer& x, const Window& window);
/// Zeros of this shape, with each of `peaks` at its position in the flattened result. `positions`
/// has the shape of `peaks`.
Buffer max_unpool(GraphBuilder& graph, const Buffer& peaks, const Buffer& positions,
                  const Exprs& shape);

}  // namespace tw
