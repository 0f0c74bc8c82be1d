#include "ops/movement.h"

#include "ir/printer.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// More parts are joined in groups, so that no kernel grows without limit.
constexpr size_t kMostPartsAtOnce = 32;

/// Where the element `at` of `to` lies in `from`. Dimensions that both shapes start or end with
/// keep their indices, so that only the ones in between need division.
Exprs reshaped_index(const Exprs& from, const Exprs& to, const Exprs& at) {
  const size_t most = std::min(from.size(), to.size());
  size_t head = 0;
  size_t tail = 0;
  while (head < most && from[head] == to[head]) ++head;
  while (head + tail < most && from[from.size() - 1 - tail] == to[to.size() - 1 - tail]) ++tail;
  const Expr position =
      flatten_index(slice(at, head, to.size() - tail), slice(to, head, to.size() - tail));
  const Exprs middle = unflatten_index(position, slice(from, head, from.size() - tail));
  return concat(concat(slice(at, 0, head), middle), slice(at, to.size() - tail));
}

/// A balanced tree of choices among the parts from `begin` up to `end`.
Expr choose_part(const std::vector<Buffer>& parts, const Exprs& starts, size_t axis,
                 const Exprs& at, size_t begin, size_t end) {
  if (end - begin == 1) return parts[begin][with_items(at, {axis}, {at[axis] - starts[begin]})];
  const size_t middle = (begin + end) / 2;
  return select(lt(at[axis], starts[middle]), choose_part(parts, starts, axis, at, begin, middle),
                choose_part(parts, starts, axis, at, middle, end));
}

}  // namespace

Buffer reshape(GraphBuilder& graph, const Buffer& x, Exprs shape) {
  const Exprs given = filter(shape, [](const Expr& extent) { return static_cast<bool>(extent); });
  if (given.size() + 1 < shape.size()) fail("only one extent of a shape can be inferred");
  if (given.size() < shape.size()) {
    const Expr exact = exact_quotient(graph, x.size(), product(given));
    shape[index_of(shape, Expr())] = exact ? exact : x.size() / product(given);
  }
  for (Expr& extent : shape) {
    graph.require(le(0, extent), "an extent of the new shape is {}", {extent});
    extent = graph.simplify(extent);
  }
  graph.require(eq(product(shape), x.size()),
                fmt::format("cannot reshape {} to {}: they have {{}} and {{}} elements",
                            format_shape(x->shape), format_shape(shape)),
                {x.size(), product(shape)});
  if (shape == x->shape) return x;
  Buffer source = graph.before_reshape(x);
  if (shape == source->shape) return source;
  const Buffer y = graph.compute(
      shape, [&](const Exprs& at) { return source[reshaped_index(source->shape, shape, at)]; });
  graph.note_reshape(y, source);
  return y;
}

Buffer reshape_inferring(GraphBuilder& graph, const Buffer& x, Exprs shape) {
  const auto is_open = [&](const Expr& e) { return !e.as_int() && !graph.prove(le(0, e)); };
  if (contains(shape, -1) || std::ranges::none_of(shape, is_open)) {
    std::ranges::replace(shape, Expr(-1), Expr());
    return reshape(graph, x, shape);
  }
  Expr inferred_count = 0;
  Expr given = 1;
  for (const Expr& extent : shape) {
    inferred_count = inferred_count + select(eq(extent, -1), 1, 0);
    given = given * select(eq(extent, -1), 1, extent);
  }
  graph.require(le(inferred_count, 1), "only one extent of a shape can be inferred");
  const Expr inferred = graph.read_size(x.size() / given);
  return reshape(graph, x, graph.checked_shape(map(shape, [&](const Expr& extent) {
    return select(eq(extent, -1), inferred, extent);
  })));
}

Buffer as_vector(GraphBuilder& graph, const Buffer& x) { return reshape(graph, x, {x.size()}); }

Buffer squeeze(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  for (const size_t axis : axes)
    graph.require(eq(x->shape[axis], 1), "cannot squeeze axis {}, whose extent is {}",
                  {axis, x->shape[axis]});
  const Axes kept = other_axes(axes, x.rank());
  return graph.compute(take(x->shape, kept), [&](const Exprs& at) {
    return x[with_items(Exprs(x.rank(), 0), kept, at)];
  });
}

Buffer unsqueeze(GraphBuilder& graph, const Buffer& x, const Axes& axes) {
  const size_t rank = x.rank() + axes.size();
  const Axes kept = other_axes(axes, rank);
  return graph.compute(with_items(Exprs(rank, 1), kept, x->shape),
                       [&](const Exprs& at) { return x[take(at, kept)]; });
}

Buffer transpose(GraphBuilder& graph, const Buffer& x, const Axes& order) {
  if (order.size() != x.rank())
    fail("the permutation has {} axes, but the input has {}", order.size(), x.rank());
  return graph.compute(take(x->shape, order),
                       [&](const Exprs& at) { return x[with_items(at, order, at)]; });
}

Buffer transpose_matrices(GraphBuilder& graph, const Buffer& x) {
  if (x.rank() < 2) return x;
  return transpose(graph, x, concat(axis_range(0, x.rank() - 2), {x.rank() - 1, x.rank() - 2}));
}

Buffer move_axis_first(GraphBuilder& graph, const Buffer& x, size_t axis) {
  return transpose(graph, x, concat({axis}, other_axes({axis}, x.rank())));
}

Buffer expand(GraphBuilder& graph, const Buffer& x, const Exprs& shape) {
  for (const Expr& extent : shape)
    graph.require(le(0, extent), "an extent of the new shape is {}", {extent});
  const Exprs whole = broadcast_shapes(graph, {x->shape, shape});
  if (whole == x->shape) return x;
  return graph.compute(whole,
                       [&](const Exprs& at) { return x[broadcast_index(x->shape, whole, at)]; });
}

Buffer concatenate(GraphBuilder& graph, const std::vector<Buffer>& parts, size_t axis) {
  require_same_type(parts);
  Exprs shape = with_items(parts[0]->shape, {axis}, {0});
  std::vector<Buffer> filled;
  Exprs starts;
  for (const Buffer& part : parts) {
    require_rank(part, shape.size(), shape.size(), "each input");
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (dim != axis)
        shape[dim] = graph.unify(shape[dim], part->shape[dim],
                                 fmt::format("the inputs' extents along axis {}", dim));
    }
    if (part->shape[axis].as_int() == 0) continue;
    filled.push_back(part);
    starts.push_back(shape[axis]);
    shape[axis] = graph.simplify(shape[axis] + part->shape[axis]);
  }
  if (filled.size() > kMostPartsAtOnce) {
    std::vector<Buffer> groups;
    for (size_t first = 0; first < filled.size(); first += kMostPartsAtOnce)
      groups.push_back(concatenate(graph, slice(filled, first, first + kMostPartsAtOnce), axis));
    return concatenate(graph, groups, axis);
  }
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return graph.compute(shape, [&](const Exprs& at) {
    return choose_part(filled, starts, axis, at, 0, filled.size());
  });
}

Buffer stack(GraphBuilder& graph, const std::vector<Buffer>& parts, size_t axis) {
  const auto with_axis = [&](const Buffer& part) {
    return reshape(graph, part, insert_at(part->shape, axis, 1));
  };
  return concatenate(graph, map(parts, with_axis), axis);
}

Buffer cut(GraphBuilder& graph, const Buffer& x, const std::vector<Cut>& cuts) {
  Exprs shape = x->shape;
  for (const Cut& each : cuts) shape[each.axis] = each.count;
  return graph.compute(shape, [&](Exprs at) {
    for (const Cut& each : cuts)
      at[each.axis] = graph.simplify(each.first) + at[each.axis] * each.step;
    return x[at];
  });
}

Buffer replace_cut(GraphBuilder& graph, const Buffer& x, const Cut& place, const Buffer& part) {
  if (part.size().as_int() == 0) return x;
  const Expr filler = graph.uniform_element(x);
  return graph.compute(x->shape, [&](const Exprs& at) {
    const Expr distance = at[place.axis] - place.first;
    const Expr inside =
        le(0, distance) & lt(distance, place.count * place.step) & eq(distance % place.step, 0);
    return select(inside, part[with_items(at, {place.axis}, {distance / place.step})],
                  filler ? filler : x[at]);
  });
}

Buffer view_strided(GraphBuilder& graph, const Buffer& memory, const Exprs& shape,
                    const Exprs& strides, const Expr& first) {
  return graph.compute(
      shape, [&](const Exprs& at) { return memory[{strided_offset(at, strides, first)}]; });
}

Buffer diagonal(GraphBuilder& graph, const Buffer& x, size_t rows, size_t columns,
                const Expr& offset) {
  const Expr row = maximum(-offset, 0);
  const Expr column = maximum(offset, 0);
  const Expr length = maximum(minimum(x->shape[rows] - row, x->shape[columns] - column), 0);
  const Axes others = other_axes({rows, columns}, x.rank());
  return graph.compute(concat(take(x->shape, others), {length}), [&](const Exprs& at) {
    return x[with_items(with_items(x->shape, others, at), {rows, columns},
                        {row + at.back(), column + at.back()})];
  });
}

Buffer pad(GraphBuilder& graph, const Buffer& x, const Exprs& before, const Exprs& after,
           const Expr& fill) {
  const auto is_zero = [](const Expr& amount) { return amount.as_int() == 0; };
  if (std::ranges::all_of(concat(before, after), is_zero)) return x;
  Exprs shape;
  for (size_t dim = 0; dim < x.rank(); ++dim) {
    shape.push_back(before[dim] + x->shape[dim] + after[dim]);
    graph.require(le(0, shape.back()), "padding leaves an extent of {}", {shape.back()});
  }
  return graph.compute(shape, [&](Exprs at) {
    Expr inside = true;
    for (size_t dim = 0; dim < at.size(); ++dim) {
      if (!graph.prove(le(before[dim], 0))) inside = inside & le(before[dim], at[dim]);
      if (!graph.prove(le(after[dim], 0)))
        inside = inside & lt(at[dim], before[dim] + x->shape[dim]);
      at[dim] = at[dim] - before[dim];
    }
    return select(inside, x[at], fill);
  });
}

Buffer checked_indices(GraphBuilder& graph, const Buffer& indices, const Expr& extent) {
  if (!indices->type.is_integer()) fail("indices must be integers, not {}", indices->type.name());
  const Buffer wide =
      graph.compute(indices->shape, [&](const Exprs& at) { return cast(kIndex, indices[at]); });
  const auto [least, most] = extremes(graph, wide);
  graph.require(le(-extent, least) & lt(most, extent),
                "index {} is out of range for an axis of {} elements",
                {select(lt(most, extent), least, most), extent});
  return graph.compute(wide->shape, [&](const Exprs& at) {
    return select(lt(wide[at], 0), wide[at] + extent, wide[at]);
  });
}

std::vector<Buffer> checked_coordinates(GraphBuilder& graph, const Buffer& indices,
                                        const Exprs& extents) {
  const Exprs points = slice(indices->shape, 0, indices.rank() - 1);
  return map(axis_range(0, extents.size()), [&](size_t dim) {
    const Buffer column =
        graph.compute(points, [&](const Exprs& at) { return indices[concat(at, {dim})]; });
    return checked_indices(graph, column, extents[dim]);
  });
}

Buffer checked_lengths(GraphBuilder& graph, const Buffer& lengths, const Expr& limit,
                       const std::string& message) {
  Buffer wide = convert(graph, lengths, kIndex);
  const auto [least, most] = extremes(graph, wide);
  graph.require(le(0, least) & le(most, limit), message,
                {select(lt(least, 0), least, most), limit});
  return wide;
}

Buffer gather(GraphBuilder& graph, const Buffer& x, const Buffer& indices, size_t axis) {
  const Buffer chosen = checked_indices(graph, indices, x->shape[axis]);
  const size_t end = axis + chosen.rank();
  return graph.compute(
      concat(concat(slice(x->shape, 0, axis), chosen->shape), slice(x->shape, axis + 1)),
      [&](const Exprs& at) {
        return x[concat(concat(slice(at, 0, axis), {chosen[slice(at, axis, end)]}),
                        slice(at, end))];
      });
}

Buffer gather_elements(GraphBuilder& graph, const Buffer& x, const Buffer& indices, size_t axis) {
  require_rank(indices, x.rank(), x.rank(), "the indices");
  for (size_t dim = 0; dim < x.rank(); ++dim) {
    if (dim == axis) continue;
    graph.require(le(indices->shape[dim], x->shape[dim]),
                  "the indices have an extent of {} where the data has {}",
                  {indices->shape[dim], x->shape[dim]});
  }
  const Buffer chosen = checked_indices(graph, indices, x->shape[axis]);
  return graph.compute(chosen->shape,
                       [&](const Exprs& at) { return x[with_items(at, {axis}, {chosen[at]})]; });
}

Buffer gather_slices(GraphBuilder& graph, const Buffer& x, const Buffer& indices,
                     size_t batch_rank) {
  const Exprs points = slice(indices->shape, 0, indices.rank() - 1);
  const int64_t depth = indices->shape.back().as_int().value_or(-1);
  const size_t end = batch_rank + static_cast<size_t>(depth);
  if (depth < 0 || end > x.rank())
    fail("the last extent of the indices must be fixed, and at most the rank of a batch's data");
  for (size_t dim = 0; dim < batch_rank; ++dim)
    graph.unify(x->shape[dim], points[dim], "the batch extents");
  const std::vector<Buffer> coordinates =
      checked_coordinates(graph, indices, slice(x->shape, batch_rank, end));
  return graph.compute(concat(points, slice(x->shape, end)), [&](const Exprs& at) {
    const Exprs point = slice(at, 0, points.size());
    const Exprs chosen = map(coordinates, [&](const Buffer& column) { return column[point]; });
    return x[concat(concat(slice(at, 0, batch_rank), chosen), slice(at, points.size()))];
  });
}

}  // namespace tw
