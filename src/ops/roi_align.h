#pragma once

// Pooling of regions of images into a fixed number of bins, from bilinear samples.

#include "ops/axes.h"

namespace tw {

struct RoiOptions {
  /// The numbers of bins.
  int64_t height = 1;
  int64_t width = 1;
  /// The samples of a bin along each axis. Zero means its size, rounded up.
  int64_t sampling_ratio = 0;
  /// Takes the regions' coordinates to those of the images.
  double scale = 1;
  /// Moves the regions back by half an element. Without this, none is smaller than one element.
  bool is_centred = true;
  /// A bin is the mean of its samples, or else the greatest of their weighted terms.
  bool averages = true;
};

/// `x` is (batch, channel, height, width). `regions` has a row (left, top, right, bottom) for each
/// entry of `batch_indices`. Gives (region, channel, height, width).
Buffer roi_align(GraphBuilder& graph, const Buffer& x, const Buffer& regions,
                 const Buffer& batch_indices, const RoiOptions& how);

}  // namespace tw
