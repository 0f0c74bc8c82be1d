// add_unit_loop and loop_partition.

#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/site.h"

namespace tw {
namespace {

Exprs complete_lengths(const Site& site, Exprs lengths) {
  const Analyzer context = site.context();
  site.require_in_scope(lengths);
  if (!contains(lengths, Expr())) lengths.emplace_back();
  if (lengths.size() < 2 || std::ranges::count(lengths, Expr()) > 1) {
    site.refuse("give at least one length, and leave at most one to be inferred.");
  }
  const Expr& extent = site.loop().range.extent;
  Expr rest = extent;
  for (const Expr& length : lengths) {
    if (!length) continue;
    if (!is_index(length) || length.as_int() == 0 || !context.prove(le(0, length))) {
      site.refuse("the length {} is not positive.", to_script(length));
    }
    rest = context.simplify(rest - length);
    if (rest.as_int() == 0 || !context.prove(le(0, rest))) {
      site.refuse("the lengths must add up to less than the extent {}.", to_script(extent));
    }
  }
  lengths[index_of(lengths, Expr())] = rest;
  return lengths;
}

Stmt with_block_suffix(const Stmt& stmt, const std::string& suffix) {
  return rewrite(stmt, [&](const Stmt& node) {
    if (node.as<Block>() == nullptr) return node;
    Block block = *node.as<Block>();
    block.name += suffix;
    return make_stmt(std::move(block));
  });
}

}  // namespace

LoopRef Schedule::add_unit_loop(const BlockOrLoop& target) {
  const Site site = site_of(func_, "add_unit_loop", target);
  LoopRef unit{make_index_var("u")};
  commit(site.stmt(), make_stmt(For{.var = unit.var, .range = {0, 1}, .body = site.stmt()}),
         {"add_unit_loop", {handle(target)}, unit});
  return unit;
}

Loops Schedule::loop_partition(const LoopRef& loop, const Exprs& factors,
                               bool preserve_unit_iters) {
  const Site site(func_, "loop_partition", loop);
  const For& whole = site.loop();
  if (!whole.annotations.empty() || whole.kind == LoopKind::ThreadBound) {
    site.refuse("loop '{}' is annotated or bound. Do that after this step instead.",
                loop.var->name);
  }
  const std::vector<Stmt> blocks = blocks_in(site.stmt());
  const std::string owner = blocks.empty() ? func_.name : blocks[0].as<Block>()->name;
  Loops result;
  std::vector<Stmt> pieces;
  Expr start = whole.range.min;
  for (const Expr& length : complete_lengths(site, factors)) {
    const Var var = fresh_copy(loop.var, std::to_string(result.size()));
    const Stmt body =
        with_block_suffix(fresh_copy(substitute(whole.body, {{loop.var, var}})), "_" + var->name);
    const Stmt piece = make_stmt(For{.var = var, .range = {start, length}, .body = body});
    pieces.push_back(make_stmt(Block{.name = fmt::format("{}_{}_partition", owner, var->name),
                                     .body = simplify(piece, site.context(preserve_unit_iters))}));
    result.push_back({var});
    start = start + length;
  }
  commit(site.stmt(),
         make_stmt(Block{.name = fmt::format("{}_{}_common", owner, loop.var->name),
                         .body = make_seq(pieces)}),
         {"loop_partition",
          {{loop}, {factors, "factors"}, flag("preserve_unit_iters", preserve_unit_iters, true)},
          result});
  return result;
}

}  // namespace tw
