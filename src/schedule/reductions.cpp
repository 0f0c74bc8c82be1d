// decompose_reduction and rfactor.

#include "arith/solve.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"
#include "schedule/site.h"

namespace tw {
namespace {

/// The loops that feed no reduce axis. Refuses unless each output element is reduced exactly once.
std::vector<For> output_loops(const Site& site, const std::vector<For>& loops,
                              const Analyzer& outer) {
  const Block& block = site.block();
  if (!reduces_within(block, loops, outer)) {
    site.refuse(
        "block '{}' must reduce over its whole domain in loops that feed no spatial axis, "
        "all of them at or inside the given loop.",
        block.name);
  }
  const Stage stage = site.stage();
  const std::vector<Var> reducing = loop_vars(loops_feeding(stage.reduce, loops));
  std::vector<For> others =
      filter(loops, [&](const For& loop) { return !contains(reducing, loop.var); });
  const Analyzer inner = inside_loops(outer, loops).assuming(block.predicate);
  const Exprs element = substitute(stage.indices, block.bindings());
  if (determined_by(element, loop_vars(others), inner).size() != others.size()) {
    site.refuse("block '{}' computes some elements of '{}' more than once in these loops.",
                block.name, stage.buffer->name);
  }
  for (const For& loop : others) {
    if (uses_any(loop.range.min + loop.range.extent, reducing)) {
      site.refuse("the bounds of loop '{}' depend on a reduction loop.", loop.var->name);
    }
  }
  return others;
}

template <class T>
std::vector<T> inserted(std::vector<T> items, size_t position, const T& item) {
  items.insert(items.begin() + static_cast<std::ptrdiff_t>(position), item);
  return items;
}

Axis axis_for(const For& loop, AxisKind kind) {
  return {make_index_var("v" + loop.var->name), kind, loop.range, loop.var};
}

/// What a partial result starts from. Repeating the init is harmless unless it is summed or
/// multiplied.
Expr partial_init(const Reduction& reduction) {
  const bool accumulates =
      reduction.reducer == Reducer::Sum || reduction.reducer == Reducer::Product;
  return accumulates ? identity(reduction.reducer, reduction.init.type()) : reduction.init;
}

/// The update, made to leave the accumulator alone where `active` does not hold.
Expr masked_update(const Reduction& reduction, const Expr& accumulator, const Expr& active) {
  const Expr neutral = partial_init(reduction);
  const Expr& term = reduction.term;
  if (reduction.fused) {
    return multiply_add(select(active, term.arg(0), neutral), select(active, term.arg(1), neutral),
                        accumulator);
  }
  const Var slot = make_value_var("term", term.type());
  return substitute(combine(reduction.reducer, accumulator, slot),
                    {{slot, select(active, term, neutral)}});
}

/// The block that reduces into `partials`, at the position `factor_axis` of which is the loop `k`.
Block partial_block(const Site& site, const For& k, const Buffer& partials, size_t factor_axis) {
  const Stage stage = site.stage();
  const Reduction& reduction = stage.reduction.value();
  const OwnNest nest = site.own_nest();
  Block block = site.block();
  block.name += "_rf";
  block.axes = {axis_for(k, AxisKind::Spatial)};
  // An axis that uses `k` dissolves into one axis per loop that feeds it.
  VarMap as_axis = {{k.var, block.axes[0].var}};
  VarMap dissolved;
  for (const Axis& axis : site.block().axes) {
    if (!uses(axis.binding, k.var)) {
      block.axes.push_back(axis);
      continue;
    }
    for (const For& loop : loops_feeding({axis}, nest.loops)) {
      if (as_axis.contains(loop.var)) continue;
      block.axes.push_back(axis_for(loop, AxisKind::Reduce));
      as_axis[loop.var] = block.axes.back().var;
    }
    dissolved[axis.var] = substitute(axis.binding, as_axis);
  }

  // A guard that can skip the first step of a partial result would skip its init too.
  VarMap start;
  for (const For& loop : loops_feeding(stage.reduce, nest.loops)) start[loop.var] = loop.range.min;
  start.erase(k.var);
  const Expr guard = conjuncts_using(block.predicate, {k.var});
  Expr active = true;
  if (!inside_loops(context_at(nest.path), nest.loops).prove(substitute(guard, start))) {
    active = substitute(guard, as_axis);
    block.predicate = conjuncts_using(block.predicate, {k.var}, false);
    if (uses_any(active, nest.vars()))
      site.refuse("a guard ties loop '{}' to other axes.", k.var->name);
  }

  const Exprs indices = inserted(stage.indices, factor_axis, block.axes[0].var - k.range.min);
  const bool still_reduces = !block.axes_of(AxisKind::Reduce).empty();
  const Expr value = still_reduces ? masked_update(reduction, partials[indices], active)
                                   : select(active, reduction.term, partial_init(reduction));
  block.init =
      still_reduces ? make_stmt(Store{partials, indices, partial_init(reduction)}) : Stmt();
  block.body = make_stmt(Store{partials, indices, substitute(value, dissolved)});
  return block;
}

}  // namespace

BlockRef Schedule::decompose_reduction(const BlockRef& block, const LoopRef& loop) {
  const Site site(func_, "decompose_reduction", block);
  const Site target(func_, "decompose_reduction", loop);
  const Stage stage = site.stage();
  Block update = site.block();
  if (!stage.reduction) site.refuse("block '{}' has no init.", update.name);
  if (!contains(site.path(), target.stmt())) {
    target.refuse("loop '{}' does not hold block '{}'.", loop.var->name, update.name);
  }
  std::vector<For> loops;
  for (const Stmt& stmt : slice(site.path(), target.path().size() - 1, site.path().size() - 1)) {
    if (const For* inner = stmt.as<For>()) {
      loops.push_back(*inner);
    } else if (stmt.as<Seq>() == nullptr || contains(stmt.as<Seq>()->buffers, stage.buffer)) {
      target.refuse("the init of block '{}' cannot leave its scope. Choose a loop further in.",
                    update.name);
    }
  }
  const Stmt others = tw::replace(target.stmt(), site.stmt(), make_seq({}));
  const std::vector<Buffer> unsettled = concat(buffers_written(others), buffers_allocated(others));
  for (const Buffer& buffer : buffers_used(update.init)) {
    if (contains(unsettled, buffer)) {
      target.refuse("'{}', which the init uses, is written inside loop '{}'.", buffer->name,
                    loop.var->name);
    }
  }
  std::vector<For> spatial = output_loops(site, loops, target.context());
  for (For& copy : spatial) copy.annotations.clear();

  const std::vector<Var> reducing = loop_vars(loops_feeding(stage.reduce, loops));
  const VarMap start = first_point(stage.reduce);
  Stmt init = make_stmt(Block{.name = update.name + "_init",
                              .axes = stage.spatial,
                              .predicate = conjuncts_using(update.predicate, reducing, false),
                              .body = substitute(update.init, start)});
  init = fresh_copy(wrap_in_loops(spatial, init), "_init");
  update.name += "_update";
  update.init = {};
  replace(target.stmt(),
          make_seq({init, tw::replace(target.stmt(), site.stmt(), make_stmt(std::move(update)))}));
  return {block_of_nest(init)->id};
}

BlockRef Schedule::rfactor(const LoopRef& loop, int factor_axis) {
  const Site target(func_, "rfactor", loop);
  const For& k = target.loop();
  const Block* sole = block_of_nest(target.stmt());
  if (sole == nullptr)
    target.refuse("loop '{}' must hold one block and nothing else.", k.var->name);
  const Site site(func_, "rfactor", BlockRef{sole->id});
  const Stage stage = site.stage();
  if (!stage.reduction) site.refuse("block '{}' is not a reduction.", sole->name);
  if (k.kind != LoopKind::Serial || !loops_feeding(stage.spatial, {k}).empty()) {
    target.refuse("loop '{}' must be a serial loop over the reduction alone.", k.var->name);
  }
  const int rank = static_cast<int>(stage.buffer.rank());
  if (factor_axis < -rank - 1 || factor_axis > rank) {
    site.refuse("factor_axis must be from {} to {}, but is {}.", -rank - 1, rank, factor_axis);
  }
  const OwnNest nest = site.own_nest();
  const Analyzer outer = context_at(nest.path);
  const std::vector<Var> kept = concat(loop_vars(output_loops(site, nest.loops, outer)), {k.var});
  for (const For& each : nest.loops) {
    if (uses_any(each.range.min + each.range.extent, nest.vars())) {
      target.refuse("the bounds of loop '{}' depend on another loop.", each.var->name);
    }
  }

  const auto position = static_cast<size_t>(factor_axis < 0 ? factor_axis + rank + 1 : factor_axis);
  const Buffer partials(stage.buffer->name + "_rf", stage.buffer->type,
                        inserted(stage.buffer->shape, position, k.range.extent),
                        stage.buffer->scope);
  const Stmt partial =
      fresh_copy(wrap_in_loops(nest.loops, make_stmt(partial_block(site, k, partials, position))));

  Block total = *sole;
  total.axes = concat({axis_for(k, AxisKind::Reduce)}, stage.spatial);
  total.predicate =
      conjuncts_using(total.predicate, loop_vars(loops_feeding(stage.reduce, nest.loops)), false);
  total.init = substitute(total.init, first_point(stage.reduce));
  const Expr part = partials[inserted(stage.indices, position, total.axes[0].var - k.range.min)];
  total.body =
      make_stmt(Store{stage.buffer, stage.indices,
                      combine(stage.reduction->reducer, stage.buffer[stage.indices], part)});
  const std::vector<For> total_loops =
      filter(nest.loops, [&](const For& each) { return contains(kept, each.var); });
  replace(nest.stmt(),
          make_stmt(
              Seq{{partials}, {partial, wrap_in_loops(total_loops, make_stmt(std::move(total)))}}));
  return {block_of_nest(partial)->id};
}

}  // namespace tw
