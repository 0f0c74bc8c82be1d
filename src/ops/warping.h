#pragma once

// Operators that sample images, which are (batch, channel, space...), at positions that are data.

#include "ops/sampling.h"
#include "ops/windows.h"

namespace tw {

// A grid is (batch, space..., coordinates), with the coordinate for the last axis first. -1 and 1
// are the middles of the outermost elements if the corners are aligned, and else their outer edges.

/// The grid for images of the shape `size`. `theta` has a matrix of n by n + 1 for each of them.
Buffer affine_grid(GraphBuilder& graph, const Buffer& theta, const Exprs& size,
                   bool aligns_corners);
Buffer grid_sample(GraphBuilder& graph, const Buffer& x, const Buffer& grid,
                   const Interpolation& how, bool aligns_corners);

/// How each tap of each window is moved and weighed. The channels fall into groups that share this.
struct Deformation {
  /// (batch, groups * taps * spatial axes, positions...)
  Buffer offsets;
  /// (batch, groups * taps, positions...), or null.
  Buffer mask;
  int64_t groups = 1;
};
/// Like `convolve`. It interpolates linearly, with zeros outside. `bias` may be null.
Buffer convolve_deformed(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                         const Buffer& bias, const Window& window, int64_t groups,
                         const Deformation& deformation);

}  // namespace tw
