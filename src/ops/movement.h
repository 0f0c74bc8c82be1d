#pragma once

// Operators that only move elements.

#include "ops/axes.h"

namespace tw {

/// At most one extent may be null; it is inferred.
Buffer reshape(GraphBuilder& graph, const Buffer& x, Exprs shape);
/// The same where -1 marks the extent to infer. Which one that is may vary from call to call.
Buffer reshape_inferring(GraphBuilder& graph, const Buffer& x, Exprs shape);
Buffer as_vector(GraphBuilder& graph, const Buffer& x);
/// Drops `axes`, which must have an extent of 1.
Buffer squeeze(GraphBuilder& graph, const Buffer& x, const Axes& axes);
/// Adds axes of extent 1, which are `axes` of the result.
Buffer unsqueeze(GraphBuilder& graph, const Buffer& x, const Axes& axes);

Buffer transpose(GraphBuilder& graph, const Buffer& x, const Axes& order);
/// Swaps the last two axes, if there are two.
Buffer transpose_matrices(GraphBuilder& graph, const Buffer& x);
Buffer move_axis_first(GraphBuilder& graph, const Buffer& x, size_t axis);
/// Broadcasts `x` and `shape` against each other.
Buffer expand(GraphBuilder& graph, const Buffer& x, const Exprs& shape);
Buffer concatenate(GraphBuilder& graph, const std::vector<Buffer>& parts, size_t axis);
/// Joins the parts along a new axis.
Buffer stack(GraphBuilder& graph, const std::vector<Buffer>& parts, size_t axis);

/// `count` elements along `axis`, from `first` on, `step` apart. They must all exist.
struct Cut {
  size_t axis = 0;
  Expr first;
  Expr count;
  Expr step = 1;
};
Buffer cut(GraphBuilder& graph, const Buffer& x, const std::vector<Cut>& cuts);

/// `x` with `part` where the cut would take it from. The step must be positive.
Buffer replace_cut(GraphBuilder& graph, const Buffer& x, const Cut& place, const Buffer& part);
/// The elements of the vector `memory` that lie `strides` apart, from `first` on. They must exist.
Buffer view_strided(GraphBuilder& graph, const Buffer& memory, const Exprs& shape,
                    const Exprs& strides, const Expr& first);
/// Where the column minus the row is `offset`. A last axis takes the place of those two.
Buffer diagonal(GraphBuilder& graph, const Buffer& x, size_t rows, size_t columns,
                const Expr& offset);

/// Adds `before` and `after` elements of `fill` along each axis. A negative amount crops.
Buffer pad(GraphBuilder& graph, const Buffer& x, const Exprs& before, const Exprs& after,
           const Expr& fill);

/// `indices` as int64 positions in an axis of this extent, with negative ones counted from the end.
/// One that is out of range stops the call.
Buffer checked_indices(GraphBuilder& graph, const Buffer& indices, const Expr& extent);
/// The same for each coordinate along the last axis of `indices`, which has one for each extent.
std::vector<Buffer> checked_coordinates(GraphBuilder& graph, const Buffer& indices,
                                        const Exprs& extents);
/// `lengths` as int64. One that is not from 0 to `limit` stops the call with `message`, which has a
/// "{}" for each of the two.
Buffer checked_lengths(GraphBuilder& graph, const Buffer& lengths, const Expr& limit,
                       const std::string& message);

/// Replaces `axis` by the dimensions of `indices`.
Buffer gather(GraphBuilder& graph, const Buffer& x, const Buffer& indices, size_t axis);
/// Has the shape of `indices`, which choose along `axis` for each element.
Buffer gather_elements(GraphBuilder& graph, const Buffer& x, const Buffer& indices, size_t axis);
/// The last axis of `indices` holds the coordinates of a slice of `x`, after the `batch_rank` axes
/// that the two share. `indices` must have more axes than that.
Buffer gather_slices(GraphBuilder& graph, const Buffer& x, const Buffer& indices,
                     size_t batch_rank);

}  // namespace tw
