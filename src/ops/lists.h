#pragma once

// Lists of tensors whose length is known only at run time. The items have one type and one rank.
//
// They are padded to one shape and stacked. Items of the shapes (2, 3) and (5, 3) give `items` the
// shape (2, 5, 3) and `extents` the values [[2, 3], [5, 3]], and axis 0 is ragged.

#include "ops/axes.h"

namespace tw {

struct List {
  Buffer items;
  Buffer extents;
  /// The axes along which items may differ. Along the others nothing is padded.
  Axes ragged;

  const Expr& length() const { return items->shape[0]; }
  /// With a null for each ragged axis.
  Exprs item_shape() const;
};

/// `shape` has the extents that all items share, and nulls for the others.
List make_list(GraphBuilder& graph, DType type, const Exprs& shape,
               const std::vector<Buffer>& items);
/// Cuts `x` along `axis` into parts of these lengths, which must add up to its extent.
List split_into_list(GraphBuilder& graph, const Buffer& x, size_t axis, const Buffer& lengths);
/// The slices of `x` along `axis`, which they keep at an extent of 1, or lose.
List slices_as_list(GraphBuilder& graph, const Buffer& x, size_t axis, bool keeps_axis);
/// Cuts `x` along `axis` into parts of the length `each`. The last may be shorter.
List chunks_as_list(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& each);

// Positions must be in range. Inserting and erasing copy the whole list.
Buffer item_at(GraphBuilder& graph, const List& list, const Expr& position);
List insert_item(GraphBuilder& graph, const List& list, const Buffer& item, const Expr& position);
List erase_item(GraphBuilder& graph, const List& list, const Expr& position);

/// Joins the items along a new axis, or along one of theirs.
Buffer stack_items(GraphBuilder& graph, const List& list, size_t axis);
Buffer concatenate_items(GraphBuilder& graph, const List& list, size_t axis);

}  // namespace tw
