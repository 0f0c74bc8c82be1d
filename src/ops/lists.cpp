#include "ops/lists.h"

#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/selection.h"
#include "ops/updates.h"

namespace tw {
namespace {

/// The element `at` of `x`, or zero where one of `axes` runs past its end.
Expr padded_element(const Buffer& x, const Exprs& at, const Axes& axes) {
  const auto is_inside = [&](size_t axis) { return lt(at[axis], x->shape[axis]); };
  return select(conjunction(map(axes, is_inside)), x[at], make_const(x->type, 0));
}

Axes behind_position(const Axes& axes) {
  return map(axes, [](size_t axis) { return axis + 1; });
}

/// The order that takes the first of `rank` axes to `place`.
Axes first_moved_to(size_t place, size_t rank) {
  return concat(concat(axis_range(1, place + 1), {0}), axis_range(place + 1, rank));
}

/// The table for `count` items whose extents `extent` gives, by position and axis.
Buffer extent_table(GraphBuilder& graph, const Expr& count, size_t rank,
                    const std::function<Expr(const Expr&, size_t)>& extent) {
  return graph.compute({count, rank}, [&](const Exprs& at) {
    Expr value = 0;
    for (size_t axis = 0; axis < rank; ++axis)
      value = select(eq(at[1], axis), extent(at[0], axis), value);
    return value;
  });
}

Buffer extents_along(GraphBuilder& graph, const List& list, size_t axis) {
  return graph.compute({list.length()},
                       [&](const Exprs& at) { return list.extents[{at[0], axis}]; });
}

/// The items without their padding along `axes`, on which they must agree.
Buffer trimmed(GraphBuilder& graph, const List& list, const Axes& axes) {
  graph.require(lt(0, list.length()), "the sequence is empty");
  return cut(graph, list.items, map(axes, [&](size_t axis) {
               const auto [least, most] = extremes(graph, extents_along(graph, list, axis));
               graph.require(eq(least, most),
                             "the tensors must agree along axis {}, but have extents from {} to {}",
                             {axis, least, most});
               return Cut{axis + 1, 0, most};
             }));
}

}  // namespace

Exprs List::item_shape() const {
  return with_items(slice(items->shape, 1), ragged, Exprs(ragged.size()));
}

List make_list(GraphBuilder& graph, DType type, const Exprs& shape,
               const std::vector<Buffer>& items) {
  const Axes ragged =
      filter(axis_range(0, shape.size()), [&](size_t axis) { return !shape[axis]; });
  Exprs room = with_items(shape, ragged, Exprs(ragged.size(), 0));
  Exprs extents;
  for (const Buffer& item : items) {
    for (const size_t axis : ragged)
      room[axis] = graph.as_size(maximum(room[axis], item->shape[axis]));
    extents = concat(std::move(extents), item->shape);
  }
  std::vector<Buffer> rows = {full(graph, concat({0}, room), make_const(type, 0))};
  for (const Buffer& item : items) {
    rows.push_back(graph.compute(concat({1}, room), [&](const Exprs& at) {
      return padded_element(item, slice(at, 1), ragged);
    }));
  }
  return {concatenate(graph, rows, 0),
          graph.literal(kIndex, {std::ssize(items), std::ssize(shape)}, extents), ragged};
}

List split_into_list(GraphBuilder& graph, const Buffer& x, size_t axis, const Buffer& lengths) {
  const auto over_all = [&](Reducer reducer) {
    return reduce(graph, lengths, reducer, {0}, false)[{}];
  };
  const Expr& extent = x->shape[axis];
  const Expr longest = over_all(Reducer::Max);
  graph.require(
      le(0, over_all(Reducer::Min)) & le(longest, extent) & eq(over_all(Reducer::Sum), extent),
      "the lengths of the parts must add up to the extent {}", {extent});
  const Buffer starts = accumulate(graph, lengths, 0, Reducer::Sum, true, false);
  const Expr& count = lengths->shape[0];
  const Buffer items = graph.compute(
      concat({count}, with_items(x->shape, {axis}, {maximum(longest, 0)})), [&](const Exprs& at) {
        const Expr source = starts[{at[0]}] + at[axis + 1];
        return padded_element(x, with_items(slice(at, 1), {axis}, {source}), {axis});
      });
  const auto extent_of = [&](const Expr& item, size_t dim) {
    return dim == axis ? lengths[{item}] : x->shape[dim];
  };
  return {items, extent_table(graph, count, x.rank(), extent_of), {axis}};
}

List slices_as_list(GraphBuilder& graph, const Buffer& x, size_t axis, bool keeps_axis) {
  const Expr& count = x->shape[axis];
  const Exprs shape = keeps_axis ? with_items(x->shape, {axis}, {1}) : drop(x->shape, {axis});
  const Buffer moved = move_axis_first(graph, x, axis);
  const auto extent_of = [&](const Expr&, size_t dim) { return shape[dim]; };
  return {reshape(graph, moved, concat({count}, shape)),
          extent_table(graph, count, shape.size(), extent_of),
          {}};
}

List chunks_as_list(GraphBuilder& graph, const Buffer& x, size_t axis, const Expr& each) {
  graph.require(lt(0, each), "the length of the parts must be positive, but is {}", {each});
  if (each.as_int() == 1) return slices_as_list(graph, x, axis, true);
  const Expr& extent = x->shape[axis];
  const Buffer lengths = graph.compute(
      {-(-extent / each)}, [&](const Exprs& at) { return minimum(each, extent - at[0] * each); });
  return split_into_list(graph, x, axis, lengths);
}

Buffer item_at(GraphBuilder& graph, const List& list, const Expr& position) {
  Exprs shape = list.item_shape();
  for (const size_t axis : list.ragged) shape[axis] = list.extents[{position, axis}];
  return graph.compute(shape, [&](const Exprs& at) { return list.items[concat({position}, at)]; });
}

List insert_item(GraphBuilder& graph, const List& list, const Buffer& item, const Expr& position) {
  require_same_type({list.items, item});
  Exprs room = slice(list.items->shape, 1);
  require_rank(item, room.size(), room.size(),
               "in a sequence whose length varies at run time, each tensor");
  const Axes ragged = filter(axis_range(0, room.size()), [&](size_t axis) {
    return contains(list.ragged, axis) || !graph.prove(eq(room[axis], item->shape[axis]));
  });
  for (const size_t axis : ragged) room[axis] = maximum(room[axis], item->shape[axis]);
  const auto earlier = [&](const Expr& row) { return row - cast(kIndex, lt(position, row)); };
  const Buffer items = graph.compute(concat({list.length() + 1}, room), [&](const Exprs& at) {
    return select(
        eq(at[0], position), padded_element(item, slice(at, 1), ragged),
        padded_element(list.items, with_items(at, {0}, {earlier(at[0])}), behind_position(ragged)));
  });
  const auto extent_of = [&](const Expr& row, size_t axis) {
    return select(eq(row, position), item->shape[axis], list.extents[{earlier(row), axis}]);
  };
  return {items, extent_table(graph, list.length() + 1, room.size(), extent_of), ragged};
}

List erase_item(GraphBuilder& graph, const List& list, const Expr& position) {
  const auto without_row = [&](const Buffer& table) {
    return graph.compute(with_items(table->shape, {0}, {list.length() - 1}), [&](Exprs at) {
      at[0] = at[0] + cast(kIndex, le(position, at[0]));
      return table[at];
    });
  };
  return {without_row(list.items), without_row(list.extents), list.ragged};
}

Buffer stack_items(GraphBuilder& graph, const List& list, size_t axis) {
  const Buffer items = trimmed(graph, list, list.ragged);
  return transpose(graph, items, first_moved_to(axis, items.rank()));
}

Buffer concatenate_items(GraphBuilder& graph, const List& list, size_t axis) {
  const Buffer items =
      trimmed(graph, list, filter(list.ragged, [&](size_t other) { return other != axis; }));
  const Expr& room = items->shape[axis + 1];
  Buffer padded = reshape(graph, transpose(graph, items, first_moved_to(axis, items.rank())),
                          with_items(slice(items->shape, 1), {axis}, {list.length() * room}));
  if (!contains(list.ragged, axis)) return padded;
  const Buffer is_used = graph.compute({list.length() * room}, [&](const Exprs& at) {
    return lt(at[0] % room, list.extents[{at[0] / room, axis}]);
  });
  return compress(graph, padded, is_used, axis);
}

}  // namespace tw
