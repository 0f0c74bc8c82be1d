#include "ops/updates.h"

#include <cmath>
#include <numbers>

#include "ir/formulas.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "ops/activations.h"
#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/parallel_steps.h"
#include "ops/reductions.h"

namespace tw {
namespace {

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
    const auto shares = [&](const Buffer& values, const ElementPlace& place) {
      return graph.compute(values->shape, [&](const Exprs& at) {
        return make_op(op, {cast(wide, values[at]), counts[place(at)]});
      });
    };
    return scatter(graph, shares(x, std::identity()), shares(updates, target.place), Merge::Sum,
                   target);
  };
  if (wide.is_float()) return convert(graph, total(Op::Div), x->type);
  const Buffer wholes = total(Op::FloorDiv);
  const Buffer rests = total(Op::FloorMod);
  return graph.compute(x->shape, [&](const Exprs& at) {
    return cast(x->type, wholes[at] + rests[at] / counts[at]);
  });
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

/// The first total of an inclusive scan is its term, untouched.
Buffer running_totals(GraphBuilder& graph, const Buffer& x, size_t axis, const Monoid& monoid,
                      bool is_exclusive, bool is_reversed) {
  const DType wide = monoid.identity.type();
  const Buffer result = graph.declare(wide, x->shape);
  const Exprs others = drop(x->shape, {axis});
  const auto element = [&](const Buffer& values, const Exprs& rest, const Expr& index) {
    return values[insert_at(rest, axis, is_reversed ? x->shape[axis] - 1 - index : index)];
  };
  const auto term = [&](const Exprs& rest, const Expr& index) {
    return is_exclusive
               ? select(lt(index, 1), monoid.identity, cast(wide, element(x, rest, index - 1)))
               : cast(wide, element(x, rest, index));
  };
  Procedure code;
  code.for_each(x->shape, [&](const Exprs& step) {
    const Exprs rest = drop(step, {axis});
    const Expr& index = step[axis];
    code.set(
        element(result, rest, index),
        select(lt(index, 1), term(rest, index),
               monoid.combine(element(result, rest, index - 1),
                              cast(wide, element(x, rest, is_exclusive ? index - 1 : index)))));
  });
  const Sequences all{product(others), x->shape[axis]};
  const auto in_parallel = [&] {
    Procedure form;
    scan_in_parallel(
        form, all, monoid,
        [&](const Expr& row, const Expr& index) {
          return term(unflatten_index(row, others), index);
        },
        [&](const Expr& row, const Expr& index) {
          return element(result, unflatten_index(row, others), index);
        });
    return std::move(form).finish();
  };
  graph.kernel(std::move(code).finish(), all.are_few_and_long() ? in_parallel() : Stmt());
  return convert(graph, result, x->type);
}

}  // namespace

Buffer accumulate(GraphBuilder& graph, const Buffer& x, size_t axis, Reducer reducer,
                  bool is_exclusive, bool is_reversed) {
  const Monoid monoid{identity(reducer, accumulator_type(x->type)),
                      [=](const Expr& a, const Expr& b) { return combine(reducer, a, b); }};
  return running_totals(graph, x, axis, monoid, is_exclusive, is_reversed);
}

// In float64, since each step's rounding stays in all later ones.
Buffer accumulate_log_sum_exp(GraphBuilder& graph, const Buffer& x, size_t axis) {
  require_floats(x);
  const auto add = [](const Expr& a, const Expr& b) {
    // Equal infinities have no difference.
    return maximum(a, b) + select(eq(a, b), std::numbers::ln2, softplus(-absolute(a - b)));
  };
  return running_totals(graph, x, axis, {make_const(kFloat64, -INFINITY), add}, false, false);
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
  return merge_updates(graph, x, updates, how, target);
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
  // With one update to a row, as for the labels of a loss, each element can look for its own.
  if (how != Merge::Mean && chosen->shape == with_items(x->shape, {axis}, {1})) {
    require_same_type({x, updates});
    return graph.compute(x->shape, [&](const Exprs& at) {
      const Exprs row = with_items(at, {axis}, {0});
      return select(eq(chosen[row], at[axis]), merge(how, x[at], updates[row]), x[at]);
    });
  }
  return scatter(graph, x, updates, how,
                 {[&](const Exprs& at) { return with_items(at, {axis}, {chosen[at]}); }, {axis}});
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
  const auto place = [&](const Exprs& at) {
    const Exprs point = slice(at, 0, points.size());
    return concat(map(coordinates, [&](const Buffer& column) { return column[point]; }),
                  slice(at, points.size()));
  };
  return scatter(graph, x, updates, how, {place, axis_range(0, points.size())});
}

Buffer scatter_runs(GraphBuilder& graph, const Buffer& x, const Buffer& starts,
                    const Buffer& updates, size_t axis, bool wraps) {
  require_rank(updates, x.rank(), x.rank(), "the updates");
  const Expr& room = x->shape[axis];
  const Expr& length = updates->shape[axis];
  require_shape(graph, updates, with_items(x->shape, {axis}, {length}), "the updates");
  graph.require(le(length, room), "{} updates do not fit in an extent of {}", {length, room});
  if (!starts) return scatter(graph, x, updates, Merge::Replace, {std::identity()});
  require_rank(starts, 1, 1, "the write indices");
  if (starts->type != kIndex) fail("the write indices must be int64, not {}", starts->type.name());
  graph.unify(starts->shape[0], x->shape[0], "the batch and the number of write indices");
  const auto [least, most] = extremes(graph, starts);
  graph.require(le(0, least) & (le(most, room - length) | wraps),
                "{} updates from index {} on do not fit in an extent of {}",
                {length, select(lt(least, 0), least, most), room});
  const auto place = [&](const Exprs& at) {
    const Expr start = starts[{at[0]}];
    return with_items(at, {axis}, {wraps ? (start % room + at[axis]) % room : start + at[axis]});
  };
  return scatter(graph, x, updates, Merge::Replace, {place});
}

}  // namespace tw
