#include "ops/axes.h"

#include <numeric>

#include "ir/printer.h"

namespace tw {

size_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for {} dimensions", axis, rank);
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Axes resolve_axes(const Dims& axes, size_t rank) {
  Axes resolved;
  for (const int64_t axis : axes) push_unique(resolved, resolve_axis(axis, rank));
  if (resolved.size() != axes.size()) fail("the axes {} name one axis twice", format_dims(axes));
  return resolved;
}

Axes axis_range(size_t begin, size_t end) {
  Axes axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes other_axes(const Axes& axes, size_t rank) {
  return filter(axis_range(0, rank), [&](size_t axis) { return !contains(axes, axis); });
}

Axes inverse_order(const Axes& order) {
  return map(axis_range(0, order.size()), [&](size_t axis) { return index_of(order, axis); });
}

Expr strided_offset(const Exprs& at, const Exprs& strides, Expr first) {
  for (size_t axis = 0; axis < at.size(); ++axis) first = first + at[axis] * strides[axis];
  return first;
}

Exprs take(const Exprs& items, const Axes& axes) {
  return map(axes, [&](size_t axis) { return items[axis]; });
}

Exprs drop(const Exprs& items, const Axes& axes) {
  return take(items, other_axes(axes, items.size()));
}

Exprs with_items(Exprs items, const Axes& axes, const Exprs& values) {
  for (size_t i = 0; i < axes.size(); ++i) items[axes[i]] = values[i];
  return items;
}

Exprs insert_at(const Exprs& items, size_t axis, const Expr& item) {
  return concat(concat(slice(items, 0, axis), {item}), slice(items, axis));
}

void require_rank(const Buffer& value, size_t least, size_t most, std::string_view what) {
  if (value.rank() >= least && value.rank() <= most) return;
  const std::string range =
      most == SIZE_MAX ? fmt::format("at least {}", least) : fmt::format("{} to {}", least, most);
  fail("{} must have {} dimensions, but has shape {}", what,
       least == most ? std::to_string(least) : range, format_shape(value->shape));
}

void require_same_type(const std::vector<Buffer>& values) {
  for (const Buffer& value : values) {
    if (value->type == values[0]->type) continue;
    fail("the inputs must have one type, but are {} and {}", values[0]->type.name(),
         value->type.name());
  }
}

void require_shape(GraphBuilder& graph, const Buffer& value, const Exprs& shape,
                   std::string_view what) {
  require_rank(value, shape.size(), shape.size(), what);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    graph.unify(value->shape[dim], shape[dim],
                fmt::format("extent {} of {} and the one that is needed", dim, what));
  }
}

void require_broadcast_to(GraphBuilder& graph, const Buffer& value, const Exprs& shape,
                          std::string_view what) {
  require_rank(value, 0, shape.size(), what);
  for (size_t dim = 0; dim < value.rank(); ++dim) {
    const Expr& own = value->shape[dim];
    const Expr& whole = shape[shape.size() - value.rank() + dim];
    graph.require(eq(own, whole) | eq(own, 1),
                  fmt::format("extent {} of {} must be 1 or {{}}, but is {{}}", dim, what),
                  {whole, own});
  }
}

void require_floats(const Buffer& value) {
  if (!value->type.is_float()) fail("the input must hold floats, not {}", value->type.name());
}

void require_extents(GraphBuilder& graph, const Exprs& extents) {
  for (const Expr& extent : extents)
    graph.require(le(0, extent) & le(extent, kLargestExtent), "an extent cannot be {}", {extent});
}

Expr whole_size(GraphBuilder& graph, const Expr& number) {
  Expr size = graph.simplify(graph.fold(cast(kIndex, number)));
  if (!size.as_int() && (size->has_data || number.type().is_float())) size = graph.read_size(size);
  require_extents(graph, {size});
  return graph.as_size(size);
}

Expr exact_quotient(const GraphBuilder& graph, const Expr& total, const Expr& divisor) {
  const Polynomial a = Polynomial::of(graph.simplify(total));
  const Polynomial b = Polynomial::of(graph.simplify(divisor));
  const Polynomial quotient = a.quotient(b);
  return quotient * b == a ? quotient.to_expr() : Expr();
}

Exprs broadcast_shapes(GraphBuilder& graph, const std::vector<Exprs>& shapes) {
  Exprs whole;
  for (const Exprs& shape : shapes) {
    if (shape.size() > whole.size()) whole.insert(whole.begin(), shape.size() - whole.size(), 1);
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      Expr& a = whole[whole.size() - shape.size() + dim];
      a = graph.broadcast(a, shape[dim]);
    }
  }
  return whole;
}

Exprs broadcast_index(const Exprs& shape, const Exprs& whole, const Exprs& at) {
  Exprs indices = slice(at, whole.size() - shape.size());
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const Expr& full = whole[whole.size() - shape.size() + dim];
    if (shape[dim] == full) continue;
    // The builder folds this choice away wherever it knows that the extents are equal.
    indices[dim] = shape[dim].as_int() == 1 ? 0 : select(eq(shape[dim], full), indices[dim], 0);
  }
  return indices;
}

}  // namespace tw
