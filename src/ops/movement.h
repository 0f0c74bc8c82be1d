#pragma once

// Operators that only move elements.

#include "ops/axes.h"

namespace tw {

/// At most one extent may be null; it is inferred.
Buffer reshape(GraphBuilder& graph, const Buffer& x, Exprs shape);
Buffer transpose(GraphBuilder& graph, const Buffer& x, const Axes& order);
/// Broadcasts `x` and `shape` against each other.
Buffer expand(GraphBuilder& graph, const Buffer& x, const Exprs& shape);
Buffer concatenate(GraphBuilder& graph, const std::vector<Buffer>& parts, size_t axis);

/// `count` elements along `axis`, from `first` on, `step` apart. They must all exist.
struct Cut {
  size_t axis = 0;
  Expr first;
  Expr count;
  Expr step = 1;
};
Buffer cut(GraphBuilder& graph, const Buffer& x, const std::vector<Cut>& cuts);

/// Adds `before` and `after` elements of `fill` along each axis. A negative amount crops.
Buffer pad(GraphBuilder& graph, const Buffer& x, const Exprs& before, const Exprs& after,
           const Expr& fill);

/// `indices` as int64 positions in an axis of this extent, with negative ones counted from the end.
/// One that is out of range stops the call.
Buffer checked_indices(GraphBuilder& graph, const Buffer& indices, const Expr& extent);
/// Replaces `axis` by the dimensions of `indices`.
Buffer gather(GraphBuilder& graph, const Buffer& x, const Buffer& indices, size_t axis);
/// Has the shape of `indices`, which choose along `axis` for each element.
Buffer gather_elements(GraphBuilder& graph, const Buffer& x, const Buffer& indices, size_t axis);

}  // namespace tw
