#include "ops/merges.h"

#include "arith/estimate.h"
#include "ir/usage.h"
#include "ops/parallel_steps.h"

namespace tw {
namespace {

class ScatterLoops {
 public:
  ScatterLoops(GraphBuilder& graph, const Buffer& x, const Buffer& updates, Merge how,
               const Destination& target)
      : result(graph.declare(x->type, x->shape)),
        x_(x),
        updates_(updates),
        how_(how),
        target_(target),
        filler_(graph.uniform_element(x)) {
    const Exprs point = axis_vars(make_axes(updates->shape, AxisKind::Spatial, "point"));
    const Exprs place = target.place(point);
    const Exprs lookups = loads_in(x.offset(place));
    for (const size_t axis : other_axes(target.clashing, point.size()))
      (uses(lookups, point[axis]) ? separate_ : slice_axes_).push_back(axis);
    const auto looked_up =
        std::ranges::find_if(place, [](const Expr& index) { return index->has_data; });
    owned_axis_ = static_cast<size_t>(looked_up - place.begin());
  }

  /// Whether an update is a run of memory, so that it is cheap to skip beside applying it.
  bool has_long_updates() const {
    return separate_.empty() && owned_axis_ + 1 < x_.rank() &&
           contains(slice_axes_, updates_.rank() - 1) &&
           estimate(updates_->shape.back()) >= kCopyLanes &&
           generous_estimate(x_.size() + updates_.size()) >= 1 << 16;
  }

  bool has_many_clashes() const {
    const Exprs& shape = updates_->shape;
    return Sequences{product(drop(shape, target_.clashing)), product(take(shape, target_.clashing))}
        .are_few_and_long();
  }

  Stmt in_order() const {
    Procedure code;
    code.for_each_in_vectors(x_->shape, [&](const Exprs& at) { start(code, at); });
    code.for_each(updates_->shape, [&](const Exprs& at) { apply(code, at); });
    return std::move(code).finish();
  }

  /// Each task owns a stretch of the result. It looks at every update, and applies its own.
  Stmt by_owners() const {
    constexpr int64_t kOwners = 16;
    const Expr share = ceil_div(x_->shape[owned_axis_], kOwners);
    Procedure code;
    code.in_parallel({kOwners}, [&](const Exprs& task) {
      const Expr first = task[0] * share;
      const Expr count = minimum(share, x_->shape[owned_axis_] - first);
      code.for_each_in_vectors(with_items(x_->shape, {owned_axis_}, {count}), [&](const Exprs& at) {
        start(code, with_items(at, {owned_axis_}, {first + at[owned_axis_]}));
      });
      code.for_each(take(updates_->shape, target_.clashing), [&](const Exprs& point) {
        const Exprs corner = with_items(Exprs(updates_.rank(), 0), target_.clashing, point);
        const Expr index = target_.place(corner)[owned_axis_];
        code.when(le(first, index) & lt(index, first + count), [&] {
          code.for_each_in_vectors(take(updates_->shape, slice_axes_), [&](const Exprs& at) {
            apply(code, with_items(corner, slice_axes_, at));
          });
        });
      });
    });
    return std::move(code).finish();
  }

  /// Sorts the updates by their destinations. The first of each destination then merges them all.
  Stmt by_sorting() const {
    Procedure code;
    code.in_parallel(x_->shape, [&](const Exprs& at) { start(code, at); });
    const Axes& clashing = target_.clashing;
    if (clashing.empty()) {
      code.in_parallel(updates_->shape, [&](const Exprs& at) { apply(code, at); });
      return std::move(code).finish();
    }
    const Exprs outer = take(updates_->shape, separate_);
    const Exprs inner = take(updates_->shape, clashing);
    const Sequences all{product(outer), product(inner)};
    const Buffer keys = code.array(kIndex, {all.count, all.length});
    code.in_parallel(keys->shape, [&](const Exprs& at) {
      const Exprs row =
          with_items(Exprs(updates_.rank(), 0), separate_, unflatten_index(at[0], outer));
      code.set(keys[at],
               x_.offset(target_.place(with_items(row, clashing, unflatten_index(at[1], inner)))));
    });
    const SequenceRule order =
        sort_in_parallel(code, all, all.length, [&](const Expr& row, const Expr& a, const Expr& b) {
          return lt(keys[{row, a}], keys[{row, b}]) |
                 (eq(keys[{row, a}], keys[{row, b}]) & lt(a, b));
        });
    code.in_parallel(updates_->shape, [&](const Exprs& at) {
      const Expr row = flatten_index(take(at, separate_), outer);
      const Expr first = flatten_index(take(at, clashing), inner);
      const auto key = [&](const Expr& rank) { return keys[{row, order(row, rank)}]; };
      const Expr own = code.variable(key(first));
      code.when(eq(first, 0) | ne(key(maximum(first - 1, 0)), own), [&] {
        const Expr count =
            count_leading(code, all.length - first, bits_for(all.length),
                          [&](const Expr& more) { return eq(key(first + more), own); });
        const Expr skipped = how_ == Merge::Replace ? count - 1 : 0;
        code.repeat(count - skipped, [&](const Var& step) {
          const Expr position = code.variable(order(row, first + skipped + step));
          apply(code, with_items(at, clashing, unflatten_index(position, inner)));
        });
      });
    });
    return std::move(code).finish();
  }

  Buffer result;

 private:
  void start(Procedure& code, const Exprs& at) const {
    code.set(result[at], filler_ ? filler_ : x_[at]);
  }

  void apply(Procedure& code, const Exprs& at) const {
    const Expr place = result[target_.place(at)];
    code.set(place, merge(how_, place, updates_[at]));
  }

  const Buffer& x_;
  const Buffer& updates_;
  Merge how_;
  const Destination& target_;
  Expr filler_;
  /// Of the axes along which no updates clash: those that have indices of their own, and the rest.
  Axes separate_;
  Axes slice_axes_;
  /// The first of the result's that an index chooses along.
  size_t owned_axis_ = 0;
};

}  // namespace

Expr merge(Merge how, const Expr& old, const Expr& update) {
  if (how == Merge::Replace) return update;
  if (old.type().is_bool())
    return how == Merge::Sum || how == Merge::Max ? old | update : old & update;
  if (how == Merge::Sum) return old + update;
  if (how == Merge::Product) return old * update;
  return how == Merge::Min ? minimum(old, update) : maximum(old, update);
}

Expr neutral_element(Merge how, DType type) {
  const bool falls = how == Merge::Product || how == Merge::Min;
  if (type.is_bool()) return falls;
  if (how == Merge::Min || how == Merge::Max)
    return identity(falls ? Reducer::Min : Reducer::Max, type);
  return make_const(type, falls ? 1 : 0);
}

Buffer merge_updates(GraphBuilder& graph, const Buffer& x, const Buffer& updates, Merge how,
                     const Destination& target) {
  const ScatterLoops loops(graph, x, updates, how, target);
  const bool is_shared = !target.clashing.empty() && loops.has_long_updates();
  const bool is_sorted = is_shared || target.clashing.empty() || loops.has_many_clashes();
  graph.kernel(is_shared ? loops.by_owners() : loops.in_order(),
               is_sorted ? loops.by_sorting() : Stmt());
  return loops.result;
}

}  // namespace tw
