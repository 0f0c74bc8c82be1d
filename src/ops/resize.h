#pragma once

// Resizing along any axes. Coordinates are worked out in float32, unless the data is float64. Where
// sizes are given and not scales, the nearest element is found exactly, in integers.

#include "ops/sampling.h"

namespace tw {

/// Where in the input the element i of the result lies.
enum class CoordinateMapping : std::uint8_t {
  /// (i + 1/2) / scale - 1/2
  HalfPixel,
  /// The same, but centred where the result's extent has been rounded.
  HalfPixelSymmetric,
  /// The same as HalfPixel, but a result of one element lies at 0.
  PytorchHalfPixel,
  /// The first elements meet, and so do the last.
  AlignCorners,
  /// i / scale
  Asymmetric,
  /// (i + 1/2) / scale
  HalfPixelForNearest,
  /// The first and the last element lie at the ends of a region.
  Crop,
};

/// Which element counts as the nearest to a coordinate.
enum class NearestRounding : std::uint8_t { HalfDown, HalfUp, Down, Up, DownUnlessShrinking };

/// Each axis gets its own size, or all share the one scale that fits in the sizes, or covers them.
enum class AspectRatio : std::uint8_t { Free, Fit, Cover };

struct ResizeOptions {
  Filter filter = Filter::Nearest;
  CoordinateMapping mapping = CoordinateMapping::HalfPixel;
  NearestRounding rounding = NearestRounding::HalfDown;
  AspectRatio aspect_ratio = AspectRatio::Free;
  double cubic_coefficient = -0.75;
  /// Taps beyond the ends get no weight. Otherwise they repeat the edge.
  bool excludes_outside = false;
  /// Widens the filter along an axis that shrinks.
  bool antialiases = false;
  /// What a crop gives beyond the input.
  double extrapolation = 0;
};

/// Either `scales` or `sizes` has an entry for each of `axes`, and the other is empty.
struct ResizeTarget {
  Axes axes;
  Exprs scales;
  Exprs sizes;
  /// For a crop: all the starts and then all the ends, as fractions of their axes.
  Exprs region;
};

Buffer resize(GraphBuilder& graph, const Buffer& x, const ResizeTarget& target,
              const ResizeOptions& how);

}  // namespace tw
