#pragma once

// Reading a tensor between its elements: resizing, and sampling at computed positions.

#include "ops/axes.h"

namespace tw {

enum class Filter : std::uint8_t { Nearest, Linear, Cubic };

/// What lies beyond the ends of an axis.
enum class Border : std::uint8_t {
  Zero,
  Edge,
  /// A mirror through the middle of the last element, or along its outer edge.
  Reflect,
  Symmetric,
  Wrap,
};

/// The position in an axis of `extent` elements that stands for `index`. For Zero, the nearest.
Expr fold_index(const Expr& index, const Expr& extent, Border border);
/// Like `pad`, but the new elements repeat those of `x`.
Buffer extend(GraphBuilder& graph, const Buffer& x, const Exprs& before, const Exprs& after,
              Border border);

struct Interpolation {
  Filter filter = Filter::Linear;
  Border border = Border::Edge;
  double cubic_coefficient = -0.75;
  /// If present, the filter is widened by the inverse of this, which is at most 1.
  Expr narrowing;
  /// Scales the weights so that they add up to 1.
  bool normalizes = false;
};

/// Which elements of an axis make up each sample. Both have a leading dimension for the taps,
/// followed by those of the coordinates. Every index is in range, whatever the coordinates are.
struct Taps {
  Buffer index;
  Buffer weight;
};
/// Element i of the axis lies at coordinate i.
Taps make_taps(GraphBuilder& graph, const Buffer& coordinates, const Expr& extent,
               const Interpolation& how);
/// `weight * x`, but zero if the weight is, even if `x` is not finite.
Expr weighted(const Expr& weight, const Expr& x);

/// Samples `x`, which is (batch, channel, space...), with one set of taps for each spatial axis.
/// `locate` maps an element of the result to its batch and channel and to its place in the taps.
struct Location {
  Exprs plane;
  Exprs sample;
};
Buffer sample(GraphBuilder& graph, const Buffer& x, const std::vector<Taps>& taps,
              const Exprs& shape, const std::function<Location(const Exprs&)>& locate);

}  // namespace tw
