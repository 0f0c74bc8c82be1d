#pragma once

// The adjoints of sliding windows, which spread each element over a window of the result. They are
// written as sums that gather, so that no two threads write one element.

#include "ops/windows.h"

namespace tw {

/// `weights` are (inputs, outputs / groups, kernel...), and `bias` may be null. The result has the
/// extents `space`, and starts `before` elements into the uncropped one. The window's own padding
/// plays no part.
Buffer convolve_transposed(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                           const Buffer& bias, const Window& window, int64_t groups,
                           const Exprs& before, const Exprs& space);

/// Adds up overlapping windows. `columns` is (batch, channels * taps, positions).
Buffer fold_columns(GraphBuilder& graph, const Buffer& columns, const Window& window,
                    const Exprs& space);

}  // namespace tw
