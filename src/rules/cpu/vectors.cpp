// Vectors usually run along the output's innermost loop, merged with those around it as far as all
// accesses are contiguous. Three steps keep other stages from moving one element at a time:
//
// 1. A loop that is divided is split there, so that every index is linear. For a reshape of a
//    channels-last image to (channel, pixel):
//
//      for c, p in grid(64, 784):                      for c, h, w in grid(64, 28, 28):
//          y[c, p] = x[p // 28, p % 28, c]      =>         y[c, h * 28 + w] = x[h, w, c]
//
// 2. Each loop is priced as the one for the vectors, by its strides and by the lanes that it fills.
//    So the 3 channels of a picture are unrolled inside a vector loop along its width.
// 3. If the vectors gather what lies along another loop, that one is unrolled by the number of
//    lanes. The gathers of one step then cover a square, which the back end loads by rows and
//    transposes in registers:
//
//      for c0, w0 in grid(8, 4):
//          unrolled for c1 in range(8):
//              vectorized for w1 in range(8):  y[c0 * 8 + c1, ... w0 * 8 + w1] = x[...]

#include "rules/cpu/vectors.h"

#include <cmath>
#include <utility>

#include "arith/estimate.h"
#include "ir/math.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/elementwise.h"
#include "rules/tile_shape.h"

namespace tw {
namespace {

constexpr int64_t kMostPairedColumns = 16;

Exprs accesses_of(const LoopView& view) { return concat(loads_in(view.value), {view.target}); }

bool can_merge(const LoopView& view, const For& outer, const For& inner) {
  const std::vector<Var> both = {outer.var, inner.var};
  const Expr outside_loads = rewrite(
      view.value, [](const Expr& e) { return e->buffer ? make_value_var("x", e.type()) : e; });
  return !uses_any(outside_loads, both) && !uses_any(view.predicate, both) &&
         is_contiguous(accesses_of(view), {.var = outer.var, .domain = outer.range},
                       {.var = inner.var, .domain = inner.range}, view.context);
}

/// A number that the loop's variable is divided by in some offset, and that divides its extent.
Expr even_divisor(const LoopView& view, const For& loop) {
  Expr found;
  const auto look = [&](const Expr& e) {
    if (found || (e.op() != Op::FloorDiv && e.op() != Op::FloorMod) || e->has_data) return;
    const Expr& divisor = e.arg(1);
    if (stride_along(Polynomial::of(e.arg(0)), loop.var) == 1 &&
        std::ranges::all_of(vars_in(divisor),
                            [](const Var& var) { return var->role == VarRole::Size; }) &&
        !view.context.prove_equal(loop.range.extent, divisor) &&
        view.context.prove_equal(loop.range.extent % divisor, 0))
      found = divisor;
  };
  for (const Expr& access : accesses_of(view))
    walk(view.context.simplify(access->buffer.offset(access->args)), look);
  return found;
}

Loops split_at_divisions(Schedule& sch, const BlockRef& block, Loops loops) {
  LoopView view = view_of(sch, block);
  for (size_t at = loops.size(); at-- > 0;) {
    const Expr divisor = even_divisor(view, sch.get(loops[at]));
    if (!divisor) continue;
    const Expr count = view.context.simplify(sch.get(loops[at]).range.extent / divisor);
    const Loops parts = sch.split(loops[at], {count, divisor});
    loops = concat(concat(slice(loops, 0, at), parts), slice(loops, at + 1));
    view = view_of(sch, block);
    at += 2;
  }
  return loops;
}

/// The stride if it is a constant, and otherwise a large one if it is at least linear.
std::optional<int64_t> step_of(const Expr& access, const Var& var, const LoopView& view) {
  const std::optional<Polynomial> stride = inner_stride_of(access, var, view.context);
  if (!stride) return std::nullopt;
  return stride->is_constant() ? std::abs(stride->constant()) : INT32_MAX;
}

/// The loop along which a load lies that `lanes` of `var` would gather, if it makes a square. One
/// that is cut short needs a fixed width.
std::optional<LoopRef> transposing_loop(const Schedule& sch, const LoopView& view, const Expr& load,
                                        const Var& var, int64_t lanes, const Loops& others) {
  if (lanes < kMaxShuffledStride || step_of(load, var, view).value_or(0) <= kMaxShuffledStride)
    return std::nullopt;
  for (const LoopRef& other : others) {
    if (stride_of(load, other.var, view.context) == 1 &&
        (likely_trip_count(sch, {other}) >= lanes ||
         min_trip_count(sch, {other}) > kMaxShuffledStride))
      return other;
  }
  return std::nullopt;
}

/// Two short loops along which the load lies together, as the taps of a filter do. Unrolled, they
/// make a square too.
Loops transposing_pair(const Schedule& sch, const LoopView& view, const Expr& load, const Var& var,
                       int64_t lanes, const Loops& others) {
  if (lanes < kMaxShuffledStride || step_of(load, var, view).value_or(0) <= kMaxShuffledStride)
    return {};
  const auto extent = [&](const LoopRef& loop) {
    return sch.get(loop).range.extent.as_int().value_or(INT32_MAX);
  };
  for (const LoopRef& inner : others) {
    if (step_of(load, inner.var, view) != 1 || extent(inner) == 1) continue;
    for (const LoopRef& outer : others) {
      if (step_of(load, outer.var, view) == extent(inner) && extent(outer) > 1 &&
          extent(outer) * extent(inner) <= kMostPairedColumns)
        return {outer, inner};
    }
  }
  return {};
}

/// Consecutive loops that merge into the one along which vectors run.
struct Run {
  Loops loops;
  int64_t lanes = 1;
  double cost = INFINITY;
};

Run price_run(const Schedule& sch, const LoopView& view, const Loops& loops, size_t last,
              bool merges, const RuleContext& context) {
  const ElementwiseChoices& choices = context.choices.elementwise;
  size_t first = last;
  while (first > 0 && merges && can_merge(view, sch.get(loops[first - 1]), sch.get(loops[first])))
    --first;
  Run run{slice(loops, first, last + 1)};
  const Expr extent = product(extents_of(sch, run.loops));
  const Var& var = loops[last].var;
  const bool is_dense = std::ranges::all_of(accesses_of(view), [&](const Expr& access) {
    return step_of(access, var, view).value_or(2) <= 1;
  });
  // Lanes that must be shuffled gain nothing from being narrow.
  const DType type = widest_type_in(view.value);
  run.lanes =
      lanes_for_length(extent.as_int().value_or(INT32_MAX),
                       is_dense || type.bits > kFloat32.bits ? type : kFloat32, context.cpu());
  const auto lanes = static_cast<double>(run.lanes);
  double cost = arithmetic_in(view.value);
  for (const Expr& access : accesses_of(view)) {
    const std::optional<int64_t> step = step_of(access, var, view);
    const bool is_shuffled =
        access == view.target
            ? step <= choices.short_loop && step == max_trip_count(sch, slice(loops, last + 1))
            : step && (*step <= kMaxShuffledStride ||
                       transposing_loop(sch, view, access, var, run.lanes, loops) ||
                       !transposing_pair(sch, view, access, var, run.lanes, loops).empty());
    if (step && *step <= 1) {
      cost += 1;
    } else {
      cost += is_shuffled ? choices.shuffled_cost
                          : lanes * (step ? choices.lane_cost : choices.indexed_lane_cost);
    }
  }
  // An open extent that is guessed to be 1 is a batch. Any other is taken to fill its vectors.
  const int64_t likely = likely_trip_count(sch, run.loops);
  const int64_t length = extent.as_int() || likely == 1 ? likely : round_up(likely, run.lanes);
  run.cost = cost * static_cast<double>(ceil_div(length, run.lanes)) / static_cast<double>(length);
  return run;
}

Run cheapest_run(const Schedule& sch, const LoopView& view, const Loops& loops,
                 const RuleContext& context) {
  Run best;
  for (size_t last = loops.size(); last-- > 0;) {
    const Run run = price_run(sch, view, loops, last, true, context);
    // Leaving the order of the output has costs in the caches, which the price does not have.
    if (run.cost * context.choices.elementwise.reordering_gain < best.cost) best = run;
    if (last + 1 == loops.size() && run.lanes >= context.cpu().lanes(kFloat32) &&
        std::ranges::all_of(accesses_of(view), [&](const Expr& access) {
          return step_of(access, loops[last].var, view).value_or(2) <= 1;
        }))
      break;
  }
  return best;
}

/// Whether the value is a math function or two of contiguous elements. Its steps wait for each
/// other, so it gains from several vectors at once.
bool is_one_long_chain(const LoopView& view, const Var& var, const RuleContext& context) {
  const ElementwiseChoices& choices = context.choices.elementwise;
  const double work = arithmetic_in(view.value);
  bool is_bulky = false;
  walk(view.value, [&](const Expr& e) { is_bulky |= is_bulky_routine(e.op()); });
  return !is_bulky && view.value.type() == kFloat32 && work > choices.shortest_chain &&
         work < choices.longest_chain &&
         std::ranges::all_of(
             accesses_of(view),
             [&](const Expr& access) {
               const std::optional<Polynomial> stride = stride_of(access, var, view.context);
               return stride == 0 || stride == 1;
             });
}

/// The loops that were unrolled, and the one over the squares that is left of them, if any.
struct Squares {
  Loops replaced;
  Loops left;
};

Squares transpose_squares(Schedule& sch, const BlockRef& block, const Loops& others,
                          const LoopRef& lanes) {
  const LoopView view = view_of(sch, block);
  const int64_t count = min_trip_count(sch, {lanes});
  for (const Expr& load : loads_in(view.value)) {
    Squares squares;
    Loops columns;
    if (const std::optional<LoopRef> across =
            transposing_loop(sch, view, load, lanes.var, count, others)) {
      const Loops parts = sch.split(*across, {{}, count});
      squares = {{*across}, {parts[0]}};
      columns = {parts[1]};
    } else {
      columns = squares.replaced = transposing_pair(sch, view, load, lanes.var, count, others);
    }
    if (columns.empty()) continue;
    const auto is_passed = [&](const LoopRef& loop) {
      return loop != lanes && !contains(columns, loop);
    };
    sch.reorder(concat(filter(own_loops(sch, block), is_passed), columns));
    for (const LoopRef& loop : columns) sch.unroll(loop);
    return squares;
  }
  return {};
}

}  // namespace

void vectorize_lanes(Schedule& sch, const BlockRef& block, const Loops& loops) {
  transpose_squares(sch, block, slice(loops, 0, loops.size() - 1), loops.back());
  sch.vectorize(loops.back());
}

ElementwiseLoops vectorize_elementwise(Schedule& sch, const BlockRef& block, Loops loops,
                                       const RuleContext& context) {
  const ElementwiseChoices& choices = context.choices.elementwise;
  const Loops tables = table_loops(sch, block);
  Loops unrolled;
  for (; !loops.empty() && contains(tables, loops.back()); loops.pop_back())
    unrolled.insert(unrolled.begin(), loops.back());
  for (const LoopRef& loop : unrolled) sch.unroll(loop);
  if (loops.empty()) return {};

  Run run;
  if (unrolled.empty()) {
    loops = split_at_divisions(sch, block, loops);
    run = cheapest_run(sch, view_of(sch, block), loops, context);
  } else {
    // Merged loops would hide from a producer which part of it each step needs.
    const bool is_ragged = min_trip_count(sch, {loops.back()}) % context.cpu().lanes(kFloat32) != 0;
    run = price_run(sch, view_of(sch, block), loops, loops.size() - 1, is_ragged, context);
  }
  Loops outer = slice(loops, 0, index_of(loops, run.loops[0]));
  Loops after = slice(loops, outer.size() + run.loops.size());
  if (unrolled.empty() && max_trip_count(sch, after) <= choices.short_loop) {
    unrolled = std::exchange(after, {});
    for (const LoopRef& loop : unrolled) sch.unroll(loop);
  }

  const LoopRef along = fuse_loops(sch, run.loops);
  const Expr extent = sch.get(along).range.extent;
  if (unrolled.empty() && is_one_long_chain(view_of(sch, block), along.var, context) &&
      (extent.as_int() ? *extent.as_int() % (run.lanes * choices.chained_vectors) == 0 ||
                             *extent.as_int() > choices.task_elements
                       : estimate(extent) > choices.task_elements))
    run.lanes *= choices.chained_vectors;
  const bool is_long = estimate(extent) > 2 * choices.task_elements ||
                       (!extent.as_int() && min_trip_count(sch, outer) == 1);
  const Loops parts =
      sch.split(along, is_long ? Exprs{{}, choices.task_elements / run.lanes, run.lanes}
                               : Exprs{{}, run.lanes});
  const LoopRef& step = parts[parts.size() - 2];
  outer = concat(concat(outer, slice(parts, 0, is_long ? 1 : 0)), after);
  sch.reorder(concat(concat(concat(outer, {step}), unrolled), {parts.back()}));
  const auto [replaced, squares] =
      unrolled.empty() ? transpose_squares(sch, block, outer, parts.back()) : Squares();
  if (!replaced.empty()) {
    // The next square reads the other halves of the same cache lines.
    for (const LoopRef& loop : replaced) std::erase(outer, loop);
    outer = concat(outer, squares);
    sch.reorder(outer);
  }
  sch.vectorize(parts.back());
  context.chose(sch, block,
                fmt::format("element-wise, in {} of {}",
                            replaced.empty() ? "vectors" : "transposed squares", run.lanes));
  return {outer, step, run.lanes};
}

}  // namespace tw
