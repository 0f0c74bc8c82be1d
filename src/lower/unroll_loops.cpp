#include "arith/analyzer.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// A loop that would become more statements than this stays a loop, which is as fast.
constexpr int64_t kMaxStatements = 2048;
constexpr int64_t kMaxNesting = 32;

/// Whether the test, once it fails, fails for every later value of `var`. The copies of such a
/// guard nest, so that a tile that is cut short does not test each of its missing rows.
bool stays_false(const Expr& test, const Var& var) {
  const std::optional<Expr> slack = slack_of(test);
  const std::optional<Polynomial> stride =
      slack ? stride_along(Polynomial::of(*slack), var) : std::nullopt;
  return stride && stride->is_constant() && stride->constant() < 0;
}

Stmt unroll(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Unrolled) return stmt;
  int64_t size = 0;
  walk(loop->body, [&](const Stmt& inner) { size += inner.as<Store>() != nullptr ? 1 : 0; });
  const int64_t extent = loop->range.extent.as_int().value();
  if (extent > kMaxStatements / std::max<int64_t>(size, 1)) return stmt;
  const If* guard = loop->body.as<If>();
  if (guard != nullptr && !guard->else_case && extent <= kMaxNesting &&
      stays_false(guard->condition, loop->var)) {
    Stmt rest;
    for (int64_t i = extent; i-- > 0;) {
      const VarMap point = {{loop->var, i}};
      rest = make_stmt(If{substitute(guard->condition, point),
                          make_seq({substitute(guard->then_case, point), rest})});
    }
    return make_seq({rest});
  }
  Seq copies;
  for (int64_t i = 0; i < extent; ++i)
    copies.stmts.push_back(substitute(loop->body, {{loop->var, i}}));
  return make_stmt(std::move(copies));
}

}  // namespace

Stmt unroll_loops(const Stmt& body) { return rewrite(body, unroll); }

}  // namespace tw
