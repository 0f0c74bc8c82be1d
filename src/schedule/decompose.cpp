// decompose_reduction and decompose_padding. Each hoists a fill out of a loop.

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"

namespace tw {
namespace {

/// The loops from `target` down to the block. Refuses unless `fill`, a part of the block's work,
/// can be done for all their iterations before any of them.
std::vector<For> loops_crossed(const Site& site, const Site& target, const Stmt& fill) {
  const std::string& name = site.block().name;
  const std::string& loop = target.loop().var->name;
  if (!contains(site.path(), target.stmt())) {
    target.refuse("loop '{}' does not hold block '{}'. Choose one of its loops.", loop, name);
  }
  const Stmt others = without(target.stmt(), site.stmt());
  const std::vector<Buffer> outputs = buffers_written(fill);
  const std::vector<Buffer> unsettled =
      concat(buffers_written(others), buffers_allocated(target.stmt()));
  for (const Buffer& buffer : buffers_used(fill)) {
    if (!contains(unsettled, buffer)) continue;
    target.refuse(
        "'{}' is allocated or written inside loop '{}', so block '{}' cannot use it "
        "earlier. Choose a loop further in.",
        buffer->name, loop, name);
  }
  std::vector<For> loops;
  const Path& path = site.path();
  for (size_t i = target.path().size() - 1; i + 1 < path.size(); ++i) {
    bool is_safe = false;
    if (const For* inner = path[i].as<For>()) {
      loops.push_back(*inner);
      const std::vector<Buffer> watched = buffers_read(without(path[i], site.stmt()));
      is_safe =
          !(inner->range.min + inner->range.extent)->has_data &&
          std::ranges::all_of(outputs, [&](const Buffer& buffer) {
            return !contains(watched, buffer) ||
                   is_private_to_iterations(buffer, *inner, context_at(slice(path, 0, i + 1)));
          });
    } else if (const Seq* seq = path[i].as<Seq>()) {
      is_safe = !overlap(
          buffers_read(make_seq(slice(seq->stmts, 0, index_of(seq->stmts, path[i + 1])))), outputs);
    }
    if (!is_safe || site.block().predicate->has_data) {
      target.refuse(
          "no part of block '{}' can leave loop '{}': a condition, a block or a reader of "
          "its output lies between. Choose a loop further in.",
          name, loop);
    }
  }
  return loops;
}

Stmt hoisted(std::vector<For> loops, const Block& fill, std::string_view suffix) {
  for (For& loop : loops) loop.annotations.clear();
  return fresh_copy(wrap_in_loops(loops, make_stmt(fill)), suffix);
}

/// Narrows each loop to the iterations that the block's tests on it alone let through.
Stmt trim_loops(std::vector<For> loops, Stmt block, const Analyzer& outer) {
  for (size_t i = 0; i < loops.size(); ++i) {
    For& loop = loops[i];
    Expr low = loop.range.min;
    Expr high = low + loop.range.extent;
    const std::vector<For> inner = slice(loops, i + 1);
    const auto depends = [&](const For& each) {
      return uses(each.range.min + each.range.extent, loop.var);
    };
    if (loop.kind != LoopKind::Serial || std::ranges::any_of(inner, depends)) continue;
    for (const Expr& test : conjuncts(block.as<Block>()->predicate)) {
      const std::optional<Expr> slack = slack_of(test);
      if (!slack || uses_any(*slack, loop_vars(inner))) continue;
      const std::optional<Polynomial> step = stride_along(Polynomial::of(*slack), loop.var);
      const Expr at_zero = substitute(*slack, {{loop.var, 0}});
      if (uses_any(at_zero, loop_vars(loops))) continue;
      if (step == Polynomial(1)) low = maximum(low, -at_zero);
      if (step == Polynomial(-1)) high = minimum(high, at_zero + 1);
    }
    low = outer.simplify(low);
    loop.range = {0, outer.simplify(high - low)};
    block = substitute(block, {{loop.var, loop.var + low}});
  }
  return simplify(wrap_in_loops(loops, block), outer.keeping_unit_loops());
}

}  // namespace

BlockRef Schedule::decompose_reduction(const BlockRef& block, const LoopRef& loop) {
  const Site site(func_, "decompose_reduction", block);
  const Site target(func_, "decompose_reduction", loop);
  Block update = site.block();
  if (!update.init) site.refuse("block '{}' has no init. Choose a reduction.", update.name);
  const std::vector<For> loops = loops_crossed(site, target, update.init);
  require_whole_reduction(site, loops, target.context());
  const std::vector<Axis> reduce = update.axes_of(AxisKind::Reduce);
  const std::vector<Var> reducing = loop_vars(loops_feeding(reduce, loops));
  const Block start{.name = update.name + "_init",
                    .axes = update.axes_of(AxisKind::Spatial),
                    .predicate = conjuncts_using(update.predicate, reducing, false),
                    .annotations = update.annotations,
                    .body = substitute(update.init, first_point(reduce))};
  if (std::ranges::any_of(free_vars(start.body),
                          [&](const Var& var) { return contains(reducing, var); })) {
    site.refuse("the init of block '{}' uses a reduction loop directly. Bind it to an axis first.",
                update.name);
  }
  const Stmt init = hoisted(output_loops(site, loops, target.context()), start, "_init");
  update.name += "_update";
  update.init = {};
  const BlockRef result{block_of_nest(init)->id};
  commit(target.stmt(),
         make_seq({init, replace(target.stmt(), site.stmt(), make_stmt(std::move(update)))}),
         {"decompose_reduction", {{block}, {loop}}, result});
  return result;
}

BlockRef Schedule::decompose_padding(const BlockRef& block, const LoopRef& loop) {
  const Site site(func_, "decompose_padding", block);
  const Site target(func_, "decompose_padding", loop);
  const Stage stage = site.stage();
  const Expr& value = stage.value;
  if (stage.reduction || value.op() != Op::Select || value.arg(0)->has_data ||
      (value.arg(1).op() != Op::Const && value.arg(2).op() != Op::Const)) {
    site.refuse("block '{}' must store if_then_else(a test of its axes, a value, a constant).",
                site.block().name);
  }
  const size_t arm = value.arg(2).op() == Op::Const ? 1 : 2;
  Block fill = site.block();
  fill.name += "_pad_const";
  fill.body = make_stmt(Store{stage.buffer, stage.indices, value.arg(3 - arm)});
  const std::vector<For> loops = loops_crossed(site, target, fill.body);
  const Stmt filled = hoisted(output_loops(site, loops, target.context()), fill, "");

  Block interior = site.block();
  interior.predicate =
      interior.predicate & substitute(arm == 1 ? value.arg(0) : ~value.arg(0), interior.bindings());
  interior.body = make_stmt(Store{stage.buffer, stage.indices, value.arg(arm)});
  const OwnNest nest = site.own_nest();
  const size_t depth = std::max(nest.path.size(), target.path().size());
  const Path top = slice(site.path(), 0, depth);
  const Stmt trimmed =
      trim_loops(slice(nest.loops, depth - nest.path.size()), make_stmt(interior), context_at(top));
  const BlockRef result{block_of_nest(filled)->id};
  commit(target.stmt(), make_seq({filled, replace(target.stmt(), top.back(), trimmed)}),
         {"decompose_padding", {{block}, {loop}}, result});
  return result;
}

}  // namespace tw
