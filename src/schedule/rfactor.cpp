#include <utility>

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/combiner.h"
#include "schedule/legality.h"

namespace tw {
namespace {

Exprs inserted(Exprs items, size_t position, const Expr& item) {
  items.insert(items.begin() + static_cast<std::ptrdiff_t>(position), item);
  return items;
}

Axis axis_for(const For& loop, AxisKind kind) {
  return {make_index_var("v" + loop.var->name), kind, loop.range, loop.var};
}

/// One buffer of partial results per accumulator.
struct Partials {
  const Combiner& combiner;
  std::vector<Buffer> buffers;
  size_t factor_axis;

  Exprs at(const Expr& slot) const {
    auto buffer = buffers.begin();
    return map(combiner.accumulators, [&](const Accumulator& each) {
      return (*buffer++)[inserted(each.element->args, factor_axis, slot)];
    });
  }
};

/// Gives the block a spatial axis for `k`. An axis that uses `k` dissolves into one axis per loop
/// that feeds it. Returns the new values of those axes and of the loops that now have an axis.
VarMap dissolve_axes(Block& block, const For& k, const std::vector<For>& loops, bool all_of_them) {
  const std::vector<Axis> old = std::exchange(block.axes, {axis_for(k, AxisKind::Spatial)});
  VarMap values = {{k.var, block.axes[0].var}};
  for (const Axis& axis : old) {
    if (axis.kind == AxisKind::Spatial || (!all_of_them && !uses(axis.binding, k.var))) {
      block.axes.push_back(axis);
      continue;
    }
    for (const For& loop : loops_feeding({axis}, loops)) {
      if (values.contains(loop.var)) continue;
      block.axes.push_back(axis_for(loop, AxisKind::Reduce));
      values[loop.var] = block.axes.back().var;
    }
    values[axis.var] = substitute(axis.binding, values);
  }
  return values;
}

Block partial_block(const Site& site, const For& k, const Partials& partials, bool mask_tail) {
  const OwnNest nest = site.own_nest();
  const std::vector<Accumulator>& accumulators = partials.combiner.accumulators;
  Block block = site.block();
  block.name += "_rf";
  // A guard that can skip the first step of a partial result would skip its init too.
  VarMap start;
  for (const For& loop : loops_feeding(block.axes_of(AxisKind::Reduce), nest.loops)) {
    if (loop.var != k.var) start[loop.var] = loop.range.min;
  }
  const Expr guard = conjuncts_using(block.predicate, {k.var});
  const VarMap values =
      dissolve_axes(block, k, nest.loops, static_cast<bool>(partials.combiner.extra));
  Expr active = true;
  if (mask_tail || !site.context().prove(substitute(guard, start))) {
    active = substitute(guard, values);
    block.predicate = conjuncts_using(block.predicate, {k.var}, false);
    if (uses_any(active, nest.vars())) {
      site.refuse("a guard ties loop '{}' to other axes. Call rfactor before fusing it.",
                  k.var->name);
    }
  }

  const Exprs elements = partials.at(block.axes[0].var - k.range.min);
  const bool still_reduces = !block.axes_of(AxisKind::Reduce).empty();
  const Exprs inits = map(accumulators, [](const Accumulator& each) { return each.partial_init; });
  const Exprs& held = still_reduces ? elements : inits;
  const auto hold = [&](const Expr& e) {
    const auto found = std::ranges::find(accumulators, e, &Accumulator::element);
    return found == accumulators.end() ? e
                                       : held[static_cast<size_t>(found - accumulators.begin())];
  };
  Exprs updates;
  for (size_t i = 0; i < accumulators.size(); ++i) {
    const std::optional<Reduction>& plain = accumulators[i].plain;
    if (plain && still_reduces) {
      updates.push_back(masked_update(*plain, elements[i], active));
    } else {
      updates.push_back(
          select(active, plain ? plain->term : rewrite(accumulators[i].update, hold), held[i]));
    }
  }
  block.init = still_reduces ? store_together(elements, inits) : Stmt();
  block.body = store_together(elements, substitute(updates, values));
  return block;
}

Block total_block(const Site& site, const For& k, const std::vector<For>& reducing,
                  const Partials& partials) {
  const std::vector<Accumulator>& accumulators = partials.combiner.accumulators;
  const Exprs elements = map(accumulators, [](const Accumulator& each) { return each.element; });
  Block total = site.block();
  total.axes = concat({axis_for(k, AxisKind::Reduce)}, total.axes_of(AxisKind::Spatial));
  total.predicate = conjuncts_using(total.predicate, concat(loop_vars(reducing), {k.var}), false);
  total.init = store_together(elements,
                              map(accumulators, [](const Accumulator& each) { return each.init; }));
  total.body = store_together(
      elements, partials.combiner.merge(partials.at(total.axes[0].var - k.range.min)));
  return total;
}

}  // namespace

BlockRef Schedule::rfactor(const LoopRef& loop, int factor_axis, bool mask_tail) {
  const Site target(func_, "rfactor", loop);
  const For& k = target.loop();
  const Block* sole = block_of_nest(target.stmt());
  if (sole == nullptr) {
    target.refuse(
        "loop '{}' must hold one block and nothing else. Call rfactor before placing "
        "blocks there.",
        k.var->name);
  }
  const Site site(func_, "rfactor", BlockRef{sole->id});
  const OwnNest nest = site.own_nest();
  const std::vector<For> reducing = loops_feeding(sole->axes_of(AxisKind::Reduce), nest.loops);
  const Combiner combiner = match_combiner(
      site, flatten_index(map(reducing, [](const For& each) { return each.var - each.range.min; }),
                          map(reducing, [](const For& each) { return each.range.extent; })));
  if (k.kind != LoopKind::Serial || !loops_feeding(sole->axes_of(AxisKind::Spatial), {k}).empty() ||
      (!contains(loop_vars(reducing), k.var) && k.range.extent.as_int() != 1)) {
    target.refuse("loop '{}' must be a serial loop over the reduction alone.", k.var->name);
  }
  const int rank = static_cast<int>(combiner.accumulators[0].element->args.size());
  if (factor_axis < -rank - 1 || factor_axis > rank) {
    site.refuse("factor_axis must be from {} to {}, but is {}.", -rank - 1, rank, factor_axis);
  }
  const Analyzer outer = context_at(nest.path);
  require_whole_reduction(site, nest.loops, outer);
  const std::vector<Var> kept = concat(loop_vars(output_loops(site, nest.loops, outer)), {k.var});
  for (const For& each : nest.loops) {
    if (uses_any(each.range.min + each.range.extent, nest.vars())) {
      target.refuse("the bounds of loop '{}' depend on another loop.", each.var->name);
    }
  }

  Partials partials{
      combiner, {}, static_cast<size_t>(factor_axis < 0 ? factor_axis + rank + 1 : factor_axis)};
  for (const Accumulator& each : combiner.accumulators) {
    const Buffer& buffer = each.element->buffer;
    if (std::ssize(buffer->shape) != rank)
      site.refuse("the outputs of block '{}' must have the same rank.", sole->name);
    const Expr slots = outer.simplify(maximum(k.range.extent, 0));
    partials.buffers.emplace_back(buffer->name + "_rf", buffer->type,
                                  inserted(buffer->shape, partials.factor_axis, slots),
                                  buffer->scope);
  }
  const Stmt partial =
      fresh_copy(wrap_in_loops(nest.loops, make_stmt(partial_block(site, k, partials, mask_tail))));
  const Stmt total =
      wrap_in_loops(filter(nest.loops, [&](const For& each) { return contains(kept, each.var); }),
                    make_stmt(total_block(site, k, reducing, partials)));
  Seq both{partials.buffers, {partial, total}};
  if (combiner.extra) both.buffers.push_back(combiner.extra);
  const BlockRef result{block_of_nest(partial)->id};
  commit(nest.stmt(), make_stmt(std::move(both)),
         {"rfactor", {{loop}, number(factor_axis), flag("mask_tail", mask_tail, false)}, result});
  return result;
}

}  // namespace tw
