#include "ops/updates.h"

#include <cmath>
#include <numbers>

#include "ir/formulas.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "ops/activations.h"
#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/procedure.h"
#include "ops/reductions.h"

namespace tw {
namespace {

/// Where in the data the update at a point goes.
using Destination = std::function<Exprs(const Exprs&)>;

Expr merge(Merge how, const Expr& old, const Expr& update) {
  if (how == Merge::Replace) return update;
  if (old.type().is_bool())
    return how == Merge::Sum || how == Merge::Max ? old | update : old & update;
  if (how == Merge::Sum) return old + update;
  if (how == Merge::Product) return old * update;
  return how == Merge::Min ? minimum(old, update) : maximum(old, update);
}

Buffer scatter(GraphBuilder& graph, const Buffer& x, const Buffer& updates, Merge how,
               const Destination& target);

/// Divides before it adds, so that no sum overflows.
Buffer scatter_mean(GraphBuilder& graph, const Buffer& x, const Buffer& updates,
                    const Destination& target) {
  if (x->type.is_bool()) fail("there is no mean of bools");
  const DType wide = x->type.is_float() ? kFloat64 : (x->type.bytes() == 8 ? x->type : kInt64);
  const auto ones = [&](const Buffer& like) {
    return full(graph, like->shape, make_const(wide, 1));
  };
  const Buffer counts = scatter(graph, ones(x), ones(updates), Merge::Sum, target);
  const auto total = [&](Op op) {
    const auto shares = [&](const Buffer& values, const Destination& place) {
      return graph.compute(values->shape, [&](const Exprs& at) {
        return make_op(op, {cast(wide, values[at]), counts[place(at)]});
      });
    };
    return scatter(graph, shares(x, std::identity()), shares(updates, target), Merge::Sum, target);
  };
  if (wide.is_float()) return convert(graph, total(Op::Div), x->type);
  const Buffer wholes = total(Op::FloorDiv);
  const Buffer rests = total(Op::FloorMod);
  return graph.compute(x->shape, [&](const Exprs& at) {
    return cast(x->type, wholes[at] + rests[at] / counts[at]);
  });
}

Buffer scatter(GraphBuilder& graph, const Buffer& x, const Buffer& updates, Merge how,
               const Destination& target) {
  require_same_type({x, updates});
  if (how == Merge::Mean) return scatter_mean(graph, x, updates, target);
  const DType wide = accumulator_type(x->type);
  if (wide != x->type && (how == Merge::Sum || how == Merge::Product)) {
    const Buffer start = convert(graph, x, wide);
    return convert(graph, scatter(graph, start, convert(graph, updates, wide), how, target),
                   x->type);
  }
  Buffer result = graph.declare(x->type, x->shape);
  Procedure code;
  code.copy(x, result);
  code.for_each(updates->shape, [&](const Exprs& at) {
    const Expr place = result[target(at)];
    code.set(place, merge(how, place, updates[at]));
  });
  graph.kernel(std::move(code).finish());
  return result;
}

/// The places `first`, `first + step` and so on along one axis of the data. They follow the
/// dimension `source` of the updates, unless there is just one.
struct Progression {
  Expr first;
  int64_t step = 1;
  std::optional<size_t> source;
};

/// If the indices only spell out a slice, its progression along each axis that they cover.
std::optional<std::vector<Progression>> find_slice(const GraphBuilder& graph, const Buffer& indices,
                                                   int64_t depth) {
  const Exprs points = slice(indices->shape, 0, indices.rank() - 1);
  const std::vector<Axis> axes = make_axes(points, AxisKind::Spatial, "point");
  Axes free =
      filter(axis_range(0, points.size()), [&](size_t dim) { return points[dim].as_int() != 1; });
  std::vector<Progression> found;
  for (int64_t dim = 0; dim < depth; ++dim) {
    const Expr place = graph.formula(indices[concat(axis_vars(axes), {dim})], axes);
    if (!place) return std::nullopt;
    Progression& along = found.emplace_back(Progression{place});
    const auto source =
        std::ranges::find_if(free, [&](size_t at) { return uses(place, axes[at].var); });
    if (source != free.end()) {
      const std::optional<Polynomial> step = stride_along(Polynomial::of(place), axes[*source].var);
      if (!step || !step->is_constant() || step->constant() < 1) return std::nullopt;
      along = {graph.simplify(substitute(place, {{axes[*source].var, 0}})), step->constant(),
               *source};
      free.erase(source);
    }
    if (uses_any(along.first, axis_vars(axes)) || !graph.prove(le(0, along.first)))
      return std::nullopt;
  }
  return free.empty() ? std::optional(found) : std::nullopt;
}

/// Each element looks for its update, so this is an element-wise stage like any other.
Buffer update_slice(GraphBuilder& graph, const Buffer& x, const std::vector<Progression>& places,
                    const Buffer& updates, Merge how) {
  require_same_type({x, updates});
  const Exprs points = slice(updates->shape, 0, updates.rank() + places.size() - x.rank());
  const Exprs lasts = map(places, [&](const Progression& along) {
    return along.source ? along.first + (points[*along.source] - 1) * along.step : along.first;
  });
  for (size_t dim = 0; dim < places.size(); ++dim)
    graph.require(lt(lasts[dim], x->shape[dim]) | eq(product(points), 0),
                  "index {} is out of range for an axis of {} elements",
                  {lasts[dim], x->shape[dim]});
  return graph.compute(x->shape, [&](const Exprs& at) {
    Exprs point(points.size(), 0);
    Expr inside = true;
    for (size_t dim = 0; dim < places.size(); ++dim) {
      const Progression& along = places[dim];
      const Expr distance = at[dim] - along.first;
      if (along.source) point[*along.source] = distance / along.step;
      if (along.first.as_int() != 0) inside = inside & le(along.first, at[dim]);
      if (!graph.prove(le(x->shape[dim] - 1, lasts[dim])))
        inside = inside & le(at[dim], lasts[dim]);
      if (along.step > 1) inside = inside & eq(distance % along.step, 0);
    }
    return select(inside, merge(how, x[at], updates[concat(point, slice(at, places.size()))]),
                  x[at]);
  });
}

}  // namespace

Buffer accumulate(GraphBuilder& graph, const Buffer& x, size_t axis, Reducer reducer,
                  bool is_exclusive, bool is_reversed) {
  const DType wide = accumulator_type(x->type);
  const Buffer result = graph.declare(wide, x->shape);
  Procedure code;
  code.for_each(x->shape, [&](const Exprs& step) {
    const auto point = [&](const Expr& index) {
      return with_items(step, {axis}, {is_reversed ? x->shape[axis] - 1 - index : index});
    };
    const Exprs at = point(step[axis]);
    const Exprs before = point(step[axis] - 1);
    code.set(result[at],
             select(lt(step[axis], 1), is_exclusive ? identity(reducer, wide) : cast(wide, x[at]),
                    combine(reducer, result[before], cast(wide, x[is_exclusive ? before : at]))));
  });
  graph.kernel(std::move(code).finish());
  return convert(graph, result, x->type);
}

// In float64, since each step's rounding stays in all later ones.
Buffer accumulate_log_sum_exp(GraphBuilder& graph, const Buffer& x, size_t axis) {
  require_floats(x);
  const Buffer y = graph.declare(kFloat64, x->shape);
  Procedure code;
  code.for_each(x->shape, [&](const Exprs& at) {
    const Expr a = code.variable(
        select(lt(at[axis], 1), -INFINITY, y[with_items(at, {axis}, {at[axis] - 1})]));
    const Expr b = cast(kFloat64, x[at]);
    // Equal infinities have no difference.
    code.set(y[at],
             maximum(a, b) + select(eq(a, b), std::numbers::ln2, softplus(-absolute(a - b))));
  });
  graph.kernel(std::move(code).finish());
  return convert(graph, y, x->type);
}

Buffer scatter_elements(GraphBuilder& graph, const Buffer& x, const Buffer& indices,
                        const Buffer& updates, size_t axis, Merge how) {
  require_rank(indices, x.rank(), x.rank(), "the indices");
  require_shape(graph, updates, indices->shape, "the updates");
  for (size_t dim = 0; dim < x.rank(); ++dim) {
    if (dim == axis) continue;
    graph.require(le(indices->shape[dim], x->shape[dim]),
                  "the updates have an extent of {} where the data has {}",
                  {indices->shape[dim], x->shape[dim]});
  }
  const Buffer chosen = checked_indices(graph, indices, x->shape[axis]);
  return scatter(graph, x, updates, how,
                 [&](const Exprs& at) { return with_items(at, {axis}, {chosen[at]}); });
}

Buffer scatter_slices(GraphBuilder& graph, const Buffer& x, const Buffer& indices,
                      const Buffer& updates, Merge how) {
  require_rank(indices, 1, SIZE_MAX, "the indices");
  const int64_t depth = graph.simplify(indices->shape.back()).as_int().value_or(-1);
  if (depth < 0 || depth > std::ssize(x->shape))
    fail("the last extent of the indices must be fixed, and {} at most", x.rank());
  const Exprs points = slice(indices->shape, 0, indices.rank() - 1);
  require_shape(graph, updates, concat(points, slice(x->shape, static_cast<size_t>(depth))),
                "the updates");
  if (const auto places = how == Merge::Mean ? std::nullopt : find_slice(graph, indices, depth))
    return update_slice(graph, x, *places, updates, how);
  const std::vector<Buffer> coordinates =
      checked_coordinates(graph, indices, slice(x->shape, 0, static_cast<size_t>(depth)));
  return scatter(graph, x, updates, how, [&](const Exprs& at) {
    const Exprs point = slice(at, 0, points.size());
    return concat(map(coordinates, [&](const Buffer& column) { return column[point]; }),
                  slice(at, points.size()));
  });
}

Buffer scatter_runs(GraphBuilder& graph, const Buffer& x, const Buffer& starts,
                    const Buffer& updates, size_t axis, bool wraps) {
  require_rank(updates, x.rank(), x.rank(), "the updates");
  const Expr& room = x->shape[axis];
  const Expr& length = updates->shape[axis];
  require_shape(graph, updates, with_items(x->shape, {axis}, {length}), "the updates");
  graph.require(le(length, room), "{} updates do not fit in an extent of {}", {length, room});
  if (!starts) return scatter(graph, x, updates, Merge::Replace, std::identity());
  require_rank(starts, 1, 1, "the write indices");
  if (starts->type != kIndex) fail("the write indices must be int64, not {}", starts->type.name());
  graph.unify(starts->shape[0], x->shape[0], "the batch and the number of write indices");
  const auto [least, most] = extremes(graph, starts);
  graph.require(le(0, least) & (le(most, room - length) | wraps),
                "{} updates from index {} on do not fit in an extent of {}",
                {length, select(lt(least, 0), least, most), room});
  return scatter(graph, x, updates, Merge::Replace, [&](const Exprs& at) {
    const Expr start = starts[{at[0]}];
    return with_items(at, {axis}, {wraps ? (start % room + at[axis]) % room : start + at[axis]});
  });
}

}  // namespace tw
