#include "arith/scope.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// How many iterations pass the test, if it is an upper limit on the variable.
Expr iterations_passing(const Expr& test, const Var& var) {
  const std::optional<Expr> slack = slack_of(test);
  const std::optional<Polynomial> stride =
      slack ? stride_along(Polynomial::of(*slack), var) : std::nullopt;
  if (!stride || !stride->is_constant() || stride->constant() >= 0) return {};
  return substitute(*slack, {{var, 0}}) / -stride->constant() + 1;
}

Stmt hoist_from(const Stmt& stmt) {
  const For* original = stmt.as<For>();
  const If* guard = original != nullptr ? original->body.as<If>() : nullptr;
  if (guard == nullptr || guard->else_case) return stmt;
  For loop = *original;
  Exprs outside;
  Exprs inside;
  for (const Expr& test : conjuncts(guard->condition)) {
    const Expr limit = loop.kind == LoopKind::Serial ? iterations_passing(test, loop.var) : Expr();
    if (limit) {
      loop.range.extent = minimum(loop.range.extent, limit);
    } else {
      (uses(test, loop.var) || test->has_data ? inside : outside).push_back(test);
    }
  }
  loop.body = make_stmt(If{conjunction(inside), guard->then_case});
  return make_stmt(If{conjunction(outside), make_stmt(std::move(loop))});
}

Stmt shorten(const Stmt& stmt) {
  const For* original = stmt.as<For>();
  if (original == nullptr || original->kind != LoopKind::Serial) return stmt;
  std::vector<Var> inner;
  Stmt bottom = original->body;
  for (; bottom.as<For>() != nullptr; bottom = bottom.as<For>()->body)
    inner.push_back(bottom.as<For>()->var);
  const If* guard = bottom.as<If>();
  if (guard == nullptr || guard->else_case) return stmt;
  For loop = *original;
  const Exprs kept = filter(conjuncts(guard->condition), [&](const Expr& test) {
    const Expr limit = uses_any(test, inner) ? Expr() : iterations_passing(test, loop.var);
    if (limit) loop.range.extent = minimum(loop.range.extent, limit);
    return !limit;
  });
  loop.body = replace(loop.body, bottom, make_stmt(If{conjunction(kept), guard->then_case}));
  return make_stmt(std::move(loop));
}

}  // namespace

Stmt shorten_loops(const Stmt& body) { return rewrite(body, shorten); }

Stmt hoist_guards(const Stmt& body) { return rewrite(body, hoist_from); }

}  // namespace tw
