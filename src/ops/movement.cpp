#include "ops/movement.h"

#include "ir/printer.h"
#include "ops/reductions.h"

namespace tw {
namespace {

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
  return graph.compute(shape,
                       [&](const Exprs& at) { return x[reshaped_index(x->shape, shape, at)]; });
}

Buffer transpose(GraphBuilder& graph, const Buffer& x, const Axes& order) {
  if (order.size() != x.rank())
    fail("the permutation has {} axes, but the input has {}", order.size(), x.rank());
  return graph.compute(take(x->shape, order),
                       [&](const Exprs& at) { return x[with_items(at, order, at)]; });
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
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  return graph.compute(shape, [&](const Exprs& at) {
    return choose_part(filled, starts, axis, at, 0, filled.size());
  });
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
  // Of no indices, the least is the highest number and the greatest is the lowest, so both pass.
  const Expr least = reduce(graph, wide, Reducer::Min, axis_range(0, wide.rank()), false)[{}];
  const Expr most = reduce(graph, wide, Reducer::Max, axis_range(0, wide.rank()), false)[{}];
  graph.require(le(-extent, least) & lt(most, extent),
                "index {} is out of range for an axis of {} elements",
                {select(lt(most, extent), least, most), extent});
  return graph.compute(wide->shape, [&](const Exprs& at) {
    return select(lt(wide[at], 0), wide[at] + extent, wide[at]);
  });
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

}  // namespace tw
