#pragma once

// Axis lists and broadcasting, as most operators need them.

#include "graph/builder.h"

namespace tw {

using Axes = std::vector<size_t>;

/// Counts a negative axis from the end.
size_t resolve_axis(int64_t axis, size_t rank);
/// The same for a list, which may not repeat an axis.
Axes resolve_axes(const Dims& axes, size_t rank);
Axes axis_range(size_t begin, size_t end);
/// Those of `rank` axes that are not among `axes`, in order.
Axes other_axes(const Axes& axes, size_t rank);

/// The permutation that undoes this one.
Axes inverse_order(const Axes& order);

Expr strided_offset(const Exprs& at, const Exprs& strides, Expr first);

Exprs take(const Exprs& items, const Axes& axes);
Exprs drop(const Exprs& items, const Axes& axes);
/// `items`, with `values` put at `axes` in place of what was there.
Exprs with_items(Exprs items, const Axes& axes, const Exprs& values);
Exprs insert_at(const Exprs& items, size_t axis, const Expr& item);

void require_rank(const Buffer& value, size_t least, size_t most, std::string_view what);
void require_shape(GraphBuilder& graph, const Buffer& value, const Exprs& shape,
                   std::string_view what);
/// Requires that `value` broadcasts to `shape`, and not the other way round.
void require_broadcast_to(GraphBuilder& graph, const Buffer& value, const Exprs& shape,
                          std::string_view what);
void require_same_type(const std::vector<Buffer>& values);
void require_floats(const Buffer& value);

/// No memory holds a longer axis, and sums of extents below this cannot overflow.
inline constexpr int64_t kLargestExtent = int64_t{1} << 46;
/// Requires each to be a possible extent.
void require_extents(GraphBuilder& graph, const Exprs& extents);
/// A number of any type, which may come from data, as an extent. A fraction is dropped.
Expr whole_size(GraphBuilder& graph, const Expr& number);
/// `total / divisor` in a form without a division, or null if the factors do not cancel.
Expr exact_quotient(const GraphBuilder& graph, const Expr& total, const Expr& divisor);

/// NumPy's broadcast of the shapes.
Exprs broadcast_shapes(GraphBuilder& graph, const std::vector<Exprs>& shapes);
/// Where to read a value of `shape` for the element `at` of a result of shape `whole`.
Exprs broadcast_index(const Exprs& shape, const Exprs& whole, const Exprs& at);

}  // namespace tw
