#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/combiner.h"
#include "schedule/footprint.h"
#include "schedule/legality.h"

namespace tw {
namespace {

/// A block, its axes with rounded extents, and the nests that will go before it.
class Padder {
 public:
  Padder(const Site& site, std::vector<Axis> padded) : site_(site), padded_(std::move(padded)) {}

  /// Holds where those of `axes` that grew are within their old extents.
  Expr is_original(const std::vector<Axis>& axes) const {
    Expr inside = true;
    for (const Axis& old : site_.block().axes) {
      const size_t i = index_of(axis_vars(axes), old.var);
      if (i < axes.size() && axes[i].domain.extent != old.domain.extent)
        inside = inside & lt(old.var, old.domain.extent);
    }
    return inside;
  }

  /// The padded axes that `e` uses, in order of first use.
  std::vector<Axis> axes_in(const Expr& e) const {
    std::vector<Axis> used;
    for (const Var& var : vars_in(e)) {
      if (const size_t i = index_of(axis_vars(padded_), var); i < padded_.size())
        used.push_back(padded_[i]);
    }
    return used;
  }

  /// Makes each load that would leave its buffer read a copy that is padded with `fill`, or zero.
  Expr pad_loads(const Expr& e, const Expr& fill = {}) {
    const std::vector<Axis> axes = axes_in(e);
    if (!e->has_data || is_true(is_original(axes))) return e;
    // A choice may be what keeps its loads in bounds, so it is copied whole.
    if (e.op() != Op::Load && e.op() != Op::Select) {
      return map_args(e, [&](const Expr& arg) { return pad_loads(arg); });
    }
    Expr& copy = copies_[e];
    if (copy) return copy;
    const Exprs loads = loads_in(e);
    const Buffer buffer((loads.empty() ? site_.block().name : loads.back()->buffer->name) + "_pad",
                        e.type(), axis_extents(axes));
    copy = buffer[axis_vars(axes)];
    const Expr value = select(is_original(axes), e, fill ? fill : make_const(e.type(), 0));
    add({.name = buffer->name, .axes = axes, .body = make_stmt(Store{buffer, copy->args, value})});
    result.buffers.push_back(buffer);
    return copy;
  }

  void add(Block copy) {
    for (Axis& axis : copy.axes) axis.kind = AxisKind::Spatial;
    result.stmts.push_back(fresh_copy(make_nest(std::move(copy))));
  }

  Seq result;

 private:
  const Site& site_;
  std::vector<Axis> padded_;
  std::map<Expr, Expr> copies_;
};

/// Whether the term is zero wherever a reduce axis is in its padding. Every factor must be, since
/// zero times infinity is not zero.
bool vanishes(const Expr& term, const std::vector<Var>& grown) {
  if (term.op() == Op::Cast || term.op() == Op::Mul) {
    return std::ranges::all_of(term->args, [&](const Expr& arg) { return vanishes(arg, grown); });
  }
  return term.op() == Op::Load &&
         std::ranges::all_of(grown, [&](const Var& var) { return uses(term, var); });
}

/// The padded steps of a reduction must leave its accumulator alone.
Expr padded_update(Padder& padder, Reduction reduction, const Expr& accumulator,
                   const Expr& active) {
  const std::vector<Var> grown = axis_vars(padder.axes_in(active));
  const Expr& term = reduction.term;
  const bool is_neutral =
      vanishes(term, grown) && (term.op() == Op::Load || reduction.reducer == Reducer::Sum);
  const Expr fill = is_neutral ? identity(reduction.reducer, term.type()) : Expr();
  reduction.term = padder.pad_loads(term, fill);
  return masked_update(reduction, accumulator, is_neutral ? Expr(true) : active);
}

}  // namespace

void Schedule::pad_einsum(const BlockRef& block, const std::vector<int64_t>& padding) {
  const Site site(func_, "pad_einsum", block);
  const Stage stage = site.stage();
  const OwnNest nest = site.own_nest();
  const Analyzer outer = context_at(nest.path);
  Block changed = site.block();
  if (padding.size() != changed.axes.size() || std::ranges::any_of(padding, [](int64_t multiple) {
        return multiple <= 0 || multiple > INT32_MAX;
      })) {
    site.refuse("give one positive multiple for each of the {} axes of block '{}'.",
                changed.axes.size(), changed.name);
  }
  for (const For& loop : nest.loops) {
    if (!uses_any(loop.range.min + loop.range.extent, nest.vars())) continue;
    site.refuse("the bounds of loop '{}' depend on another loop. Give it the extent of its axis.",
                loop.var->name);
  }
  std::vector<For> loops = nest.loops;
  std::vector<Var> unused = nest.vars();
  for (size_t i = 0; i < padding.size(); ++i) {
    Axis& axis = changed.axes[i];
    if (std::erase(unused, axis.binding) == 0 || axis.domain.min.as_int() != 0 ||
        !stage.is_dense() || !is_true(changed.predicate) ||
        !visits_each_point_once(site.block().axes, true, nest.loops, outer)) {
      site.refuse(
          "block '{}' must fill all of '{}', with a loop of its own for each axis. Pad it "
          "before you tile or move it.",
          changed.name, stage.buffer->name);
    }
    if (outer.prove_equal(axis.domain.extent % padding[i], 0)) continue;
    axis.domain.extent = outer.simplify(ceil_div(axis.domain.extent, padding[i]) * padding[i]);
    For& loop = loops[index_of(nest.vars(), axis.binding)];
    loop.range = axis.domain;
    // A reduction of one term could run in parallel; a longer one would race.
    if (axis.kind == AxisKind::Reduce && loop.kind != LoopKind::Unrolled) {
      loop.kind = LoopKind::Serial;
      loop.thread.clear();
    }
  }

  Padder padder(site, changed.axes);
  Expr element = stage.buffer[stage.indices];
  const bool pads_output = !is_true(padder.is_original(changed.axes_of(AxisKind::Spatial)));
  if (pads_output) {
    const Exprs shape = map(stage.indices, [&](const Expr& index) {
      return index.as_int() ? Expr(1) : padder.axes_in(index)[0].domain.extent;
    });
    element = Buffer(stage.buffer->name + "_pad", stage.buffer->type, shape,
                     stage.buffer->scope)[stage.indices];
  }
  const auto store = [&](const Expr& value) {
    return make_stmt(Store{element->buffer, element->args, value});
  };
  if (stage.reduction) {
    const Expr active = padder.is_original(changed.axes_of(AxisKind::Reduce));
    changed.body = store(padded_update(padder, *stage.reduction, element, active));
    changed.init =
        store(padder.pad_loads(substitute(stage.reduction->init, first_point(stage.reduce))));
  } else {
    changed.body = store(padder.pad_loads(stage.value));
  }
  padder.result.stmts.push_back(wrap_in_loops(loops, make_stmt(std::move(changed))));
  if (pads_output) {
    padder.result.buffers.push_back(element->buffer);
    padder.add({.name = element->buffer->name,
                .axes = stage.spatial,
                .body = make_stmt(Store{stage.buffer, stage.indices, element})});
  }
  commit(
      nest.stmt(), make_stmt(padder.result),
      {"pad_einsum", {{block}, {map(padding, [](int64_t multiple) { return Expr(multiple); })}}});
}

}  // namespace tw
