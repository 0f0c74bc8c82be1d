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

/// Indices that are at least zero whenever the statement does anything.
std::vector<Polynomial> needed_slacks(const Stmt& stmt) {
  std::vector<Polynomial> slacks;
  if (const If* guard = stmt.as<If>(); guard != nullptr && !guard->else_case) {
    slacks = needed_slacks(guard->then_case);
    for (const Expr& test : conjuncts(guard->condition)) {
      if (const std::optional<Expr> slack = slack_of(test))
        slacks.push_back(Polynomial::of(*slack));
    }
  } else if (const For* loop = stmt.as<For>()) {
    // A slack that only falls as the loop runs is largest in its first iteration.
    for (const Polynomial& slack : needed_slacks(loop->body)) {
      const std::optional<Polynomial> step = stride_along(slack, loop->var);
      if (step && step->is_constant() && step->constant() <= 0)
        slacks.push_back(slack - *step * Polynomial::of(loop->var));
    }
  } else if (const Seq* seq = stmt.as<Seq>(); seq != nullptr && !seq->stmts.empty()) {
    slacks = needed_slacks(seq->stmts[0]);
    for (const Stmt& next : slice(seq->stmts, 1)) {
      const std::vector<Polynomial> own = slacks.empty() ? slacks : needed_slacks(next);
      std::erase_if(slacks, [&](const Polynomial& slack) { return !contains(own, slack); });
    }
  }
  return slacks;
}

/// A strip is cut for the guess of an open size, and a small call may leave most of its tiles
/// empty.
void skip_empty_tiles(For& loop) {
  constexpr int64_t kShortLoop = 32;
  const auto is_size = [](const Var& var) { return var->role == VarRole::Size; };
  if (loop.range.extent.as_int().value_or(kShortLoop) < kShortLoop) return;
  for (const Polynomial& slack : needed_slacks(loop.body)) {
    const Expr limit = iterations_passing(le(0, slack.to_expr()), loop.var);
    if (limit && std::ranges::any_of(vars_in(limit), is_size) &&
        !Analyzer().prove(le(loop.range.extent, limit)))
      loop.range.extent = minimum(loop.range.extent, limit);
  }
}

Stmt shorten(const Stmt& stmt) {
  const For* original = stmt.as<For>();
  if (original == nullptr || original->kind != LoopKind::Serial) return stmt;
  std::vector<Var> inner;
  Stmt bottom = original->body;
  for (; bottom.as<For>() != nullptr; bottom = bottom.as<For>()->body)
    inner.push_back(bottom.as<For>()->var);
  For loop = *original;
  if (const If* guard = bottom.as<If>(); guard != nullptr && !guard->else_case) {
    const Exprs kept = filter(conjuncts(guard->condition), [&](const Expr& test) {
      const Expr limit = uses_any(test, inner) ? Expr() : iterations_passing(test, loop.var);
      if (limit) loop.range.extent = minimum(loop.range.extent, limit);
      return !limit;
    });
    loop.body = replace(loop.body, bottom, make_stmt(If{conjunction(kept), guard->then_case}));
  }
  skip_empty_tiles(loop);
  return make_stmt(std::move(loop));
}

}  // namespace

Stmt shorten_loops(const Stmt& body) { return rewrite(body, shorten); }

Stmt hoist_guards(const Stmt& body) { return rewrite(body, hoist_from); }

}  // namespace tw
