#pragma once

// Taking parts of a tensor along its axes.

#include "ops/axes.h"

namespace tw {

/// From `start` up to `end`, or down to it for a negative step. A negative bound counts from the
/// end of the axis, and both are then clamped to it.
struct AxisSlice {
  size_t axis = 0;
  Expr start;
  Expr end;
  Expr step = 1;
};
Buffer strided_slice(GraphBuilder& graph, const Buffer& x, const std::vector<AxisSlice>& slices);

/// What lies at `position` along `axis`, without that axis and as `type`. The position must exist.
Buffer slice_at(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& position,
                DType type);

/// Cuts `x` along `axis` into parts of these lengths, which must add up to its extent.
std::vector<Buffer> split_along(GraphBuilder& graph, const Buffer& x, size_t axis,
                                const Exprs& lengths);
/// The lengths of `count` parts of `extent` that are equal, except that the last may be shorter.
Exprs even_lengths(const Expr& extent, int64_t count);

}  // namespace tw
