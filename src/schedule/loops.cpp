// split, fuse and reorder.

#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/legality.h"
#include "schedule/site.h"

namespace tw {
namespace {

void require_plain(const Site& site) {
  const For& loop = site.loop();
  if (!loop.annotations.empty()) {
    site.refuse("loop '{}' is annotated. Annotate it after this step instead.", loop.var->name);
  }
  if (loop.range.min->has_data || loop.range.extent->has_data) {
    site.refuse("the bounds of loop '{}' are read from data.", loop.var->name);
  }
}

/// Makes everything in `stmt` depend on `condition`, through block predicates where it can.
Stmt guard(const Stmt& stmt, const Expr& condition) {
  if (is_true(condition)) return stmt;
  const auto has_data = [](const Expr& e) { return e->has_data; };
  if (const Block* block = stmt.as<Block>(); block != nullptr && !has_data(block->predicate)) {
    Block guarded = *block;
    guarded.predicate = guarded.predicate & condition;
    return make_stmt(std::move(guarded));
  }
  const bool passes_through = stmt.as<For>() != nullptr || stmt.as<Seq>() != nullptr;
  if (!passes_through || std::ranges::any_of(own_exprs(stmt), has_data)) {
    return make_stmt(If{condition, stmt});
  }
  return map_children(stmt, [&](const Stmt& child) { return guard(child, condition); });
}

Exprs complete_factors(const Site& site, Exprs factors) {
  const Analyzer context = site.context();
  const Expr& extent = site.loop().range.extent;
  site.require_in_scope(factors);
  const Exprs given = filter(factors, [](const Expr& factor) { return static_cast<bool>(factor); });
  if (factors.empty() || given.size() + 1 < factors.size()) {
    site.refuse("give at least one factor, and leave at most one to be inferred.");
  }
  // Factors that make the extent exactly may be open, and so zero whenever it is.
  const bool is_exact = given.size() == factors.size() && std::ranges::all_of(given, is_index) &&
                        !extent.as_int() && context.prove_equal(product(given), extent);
  for (const Expr& factor : given) {
    if (!is_index(factor) || !context.prove(le(is_exact ? 0 : 1, factor))) {
      site.refuse("the factor {} is not positive.", to_script(factor));
    }
  }
  Bounds total = Bounds::exactly(4);
  for (const Expr& factor : given) total = total * Bounds::exactly(factor.as_int().value_or(1));
  if (!total.is_finite()) site.refuse("the product of the factors is too large for an index.");
  if (given.size() < factors.size()) {
    factors[index_of(factors, Expr())] = context.simplify(ceil_div(extent, product(given)));
  } else if (!context.prove(le(extent, product(given)))) {
    site.refuse("the factors make {}, which may be less than the extent {}. Let one be inferred.",
                to_script(product(given)), to_script(extent));
  }
  return factors;
}

/// The unbranched run of loops that starts and ends with one of the sites, and holds them all.
std::vector<For> chain_through(const std::vector<Site>& sites, const Site& top) {
  const auto depth = [](const Site& site) { return site.path().size(); };
  const Site& bottom = *std::ranges::max_element(sites, {}, depth);
  for (const Site& site : sites) {
    if (!contains(bottom.path(), site.stmt())) {
      site.refuse("loops '{}' and '{}' are not nested.", site.loop().var->name,
                  bottom.loop().var->name);
    }
  }
  return map(slice(bottom.path(), depth(top) - 1), [&](const Stmt& stmt) {
    if (stmt.as<For>() == nullptr) {
      top.refuse("more than loops lie between '{}' and '{}'. Reorder before placing blocks there.",
                 top.loop().var->name, bottom.loop().var->name);
    }
    return *stmt.as<For>();
  });
}

void require_same_results(const Site& top, const std::vector<For>& before,
                          const std::vector<For>& after) {
  for (const Buffer& buffer : buffers_written(top.stmt())) {
    const std::vector<Var> free = loops_without_dependence(buffer, before, top.context());
    const auto carries = [&](const Var& var) { return !contains(free, var); };
    const std::vector<Var> carriers = filter(loop_vars(before), carries);
    if (carriers == filter(loop_vars(after), carries) ||
        only_reduce(top.stmt(), carriers, top.context()))
      continue;
    top.refuse(
        "iterations of {} use the same elements of '{}', so these loops must keep their order.",
        join(map(carriers, [](const Var& var) { return "'" + var->name + "'"; })), buffer->name);
  }
}

}  // namespace

Loops Schedule::split(const LoopRef& loop, const Exprs& factors, bool preserve_unit_iters,
                      bool disable_predication) {
  const Site site(func_, "split", loop);
  require_plain(site);
  const Exprs extents = complete_factors(site, factors);
  std::vector<For> parts;
  for (const Expr& extent : extents) {
    parts.push_back(
        {.var = fresh_copy(loop.var, fmt::format("_{}", parts.size())), .range = {0, extent}});
  }
  const Expr position = Polynomial::of(flatten_index(loop_vars(parts), extents)).to_expr();
  const Analyzer context = site.context();
  const Expr& extent = site.loop().range.extent;
  const Expr inside = context.prove_equal(product(extents), extent) ? true : lt(position, extent);
  if (disable_predication && !inside_loops(context, parts).prove(inside)) {
    site.refuse(
        "the factors may overshoot the extent {}. Allow predication, or let them divide it.",
        to_script(extent));
  }
  const Stmt body =
      guard(substitute(site.loop().body, {{loop.var, site.loop().range.min + position}}), inside);
  Loops result = map(parts, [](const For& part) { return LoopRef{part.var}; });
  commit(site.stmt(), simplify(wrap_in_loops(parts, body), site.context(preserve_unit_iters)),
         {"split",
          {{loop}, {factors, "factors"}, flag("preserve_unit_iters", preserve_unit_iters, true)},
          result});
  return result;
}

LoopRef Schedule::fuse(const Loops& loops, bool preserve_unit_iters) {
  if (loops.empty()) throw ScheduleError("fuse: give at least one loop.");
  const Site top(func_, "fuse", loops[0]);
  const Analyzer context = top.context();
  std::vector<For> chain;
  std::string name;
  for (const LoopRef& loop : loops) {
    const Site site(func_, "fuse", loop);
    require_plain(site);
    const Expr& extent = site.loop().range.extent;
    if (!chain.empty() && chain.back().body != site.stmt()) {
      site.refuse("loop '{}' must be all that loop '{}' holds. Reorder the loops first.",
                  loop.var->name, chain.back().var->name);
    }
    if (uses_any(site.loop().range.min + extent, loop_vars(chain))) {
      site.refuse("the bounds of loop '{}' depend on another of the loops.", loop.var->name);
    }
    chain.push_back(site.loop());
    name += loop.var->name + "_";
  }
  const Exprs extents = map(chain, [&](const For& loop) { return maximum(loop.range.extent, 0); });
  const For fused{.var = make_index_var(name + "fused"),
                  .range = {0, context.simplify(product(context.simplify(extents)))}};
  VarMap values = zip_vars(loop_vars(chain), unflatten_index(fused.var, context.simplify(extents)));
  for (const For& loop : chain) values[loop.var] = loop.range.min + values[loop.var];
  const Stmt nest = wrap_in_loops({fused}, substitute(chain.back().body, values));
  commit(top.stmt(), simplify(nest, top.context(preserve_unit_iters)),
         {"fuse",
          {{loops}, flag("preserve_unit_iters", preserve_unit_iters, true)},
          LoopRef{fused.var}});
  return {fused.var};
}

void Schedule::reorder(const Loops& order) {
  if (order.size() < 2) return;
  const std::vector<Site> sites =
      map(order, [&](const LoopRef& loop) { return Site(func_, "reorder", loop); });
  for (const Site& site : sites) {
    if (std::ranges::count(order, LoopRef{site.loop().var}) > 1) {
      site.refuse("loop '{}' is listed twice.", site.loop().var->name);
    }
  }
  const Site& top =
      *std::ranges::min_element(sites, {}, [](const Site& site) { return site.path().size(); });
  const std::vector<For> before = chain_through(sites, top);
  auto next = sites.begin();
  const std::vector<For> after = map(
      before, [&](const For& loop) { return contains(order, {loop.var}) ? next++->loop() : loop; });
  if (loop_vars(after) == loop_vars(before)) return;
  for (size_t i = 0; i < after.size(); ++i) {
    const Expr bounds = after[i].range.min + after[i].range.extent;
    if (bounds->has_data || uses_any(bounds, loop_vars(slice(after, i)))) {
      top.refuse("the bounds of loop '{}' depend on data or on a loop that would be inside it.",
                 after[i].var->name);
    }
  }
  require_same_results(top, before, after);
  commit(top.stmt(), wrap_in_loops(after, before.back().body), {"reorder", {{order}}});
}

}  // namespace tw
