#pragma once

// Operators that choose elements by their values. Where they sort, NaN is the greatest number, and
// the lower index comes first among equals.

#include "ops/axes.h"

namespace tw {

/// The coordinates of the elements that are not zero, as (rank, count).
Buffer nonzero(GraphBuilder& graph, const Buffer& x);
/// The slices along `axis` for which the vector `condition` is not zero.
Buffer compress(GraphBuilder& graph, const Buffer& x, const Buffer& condition, size_t axis);

struct Ranked {
  Buffer values;
  Buffer positions;
};
/// The `count` greatest or least elements along `axis`, in order.
Ranked top_k(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& count, bool greatest);

struct Groups {
  /// Each group's first member.
  Buffer firsts;
  /// Each member's group.
  Buffer membership;
  Buffer sizes;
};
/// Groups the equal slices along `axis`, in ascending order or else in order of appearance.
Groups group_slices(GraphBuilder& graph, const Buffer& x, size_t axis, bool is_sorted);

struct Suppression {
  /// For each class of each batch entry.
  Expr most_boxes;
  /// A box is dropped if its intersection over union with a better one is above this.
  Expr overlap_limit;
  /// Only scores above this count. It may be null.
  Expr score_limit;
  /// Whether a box is a centre and a size, and not two corners.
  bool is_centred = false;
};
/// Takes (batch, boxes, 4) and (batch, classes, boxes). Gives a row (batch entry, class, box) for
/// each box that is kept.
Buffer suppress_boxes(GraphBuilder& graph, const Buffer& boxes, const Buffer& scores,
                      const Suppression& how);

}  // namespace tw
