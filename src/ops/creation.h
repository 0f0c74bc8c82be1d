#pragma once

// Tensors that follow from a few numbers, or from indices.

#include "ops/axes.h"

namespace tw {

/// Has the type of `value`.
Buffer full(GraphBuilder& graph, const Exprs& shape, const Expr& value);
/// The numbers from `start` on, `step` apart, that come before `limit`. They may come from data.
Buffer arange(GraphBuilder& graph, DType type, const Expr& start, const Expr& limit,
              const Expr& step);
/// A matrix of zeros, with ones where the column minus the row is `diagonal`.
Buffer eye(GraphBuilder& graph, DType type, const Exprs& shape, int64_t diagonal);

struct OneHot {
  /// The place and the extent of the new axis.
  size_t axis = 0;
  Expr depth;
  Expr off;
  Expr on;
  /// Whether a negative index counts from the end.
  bool wraps = false;
};
/// An index that is out of range leaves all its elements off.
Buffer one_hot(GraphBuilder& graph, const Buffer& indices, const OneHot& how);

}  // namespace tw
