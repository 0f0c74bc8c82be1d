#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// The tests that the statement starts with and that no store can change.
Exprs steady_tests(const Stmt& stmt) {
  const If* guard = stmt.as<If>();
  if (guard == nullptr || guard->else_case) return {};
  return filter(conjuncts(guard->condition), [](const Expr& test) { return !test->has_data; });
}

Stmt without_tests(const Stmt& stmt, const Exprs& tests) {
  const If& guard = *stmt.as<If>();
  const auto is_left = [&](const Expr& test) { return !contains(tests, test); };
  return make_stmt(If{conjunction(filter(conjuncts(guard.condition), is_left)), guard.then_case});
}

Stmt merge(const Stmt& stmt) {
  if (const For* loop = stmt.as<For>()) {
    const Exprs tests =
        filter(steady_tests(loop->body), [&](const Expr& test) { return !uses(test, loop->var); });
    if (tests.empty()) return stmt;
    return make_stmt(If{conjunction(tests), map_children(stmt, [&](const Stmt& body) {
                          return without_tests(body, tests);
                        })});
  }
  if (const If* outer = stmt.as<If>(); outer != nullptr && !outer->else_case) {
    if (const If* inner = outer->then_case.as<If>();
        inner != nullptr && !inner->else_case && !inner->condition->has_data)
      return make_stmt(If{outer->condition & inner->condition, inner->then_case});
  }
  const Seq* seq = stmt.as<Seq>();
  if (seq == nullptr) return stmt;
  Seq result{seq->buffers, {}};
  for (const Stmt& next : seq->stmts) {
    const Exprs earlier = result.stmts.empty() ? Exprs() : steady_tests(result.stmts.back());
    const Exprs common =
        filter(steady_tests(next), [&](const Expr& test) { return contains(earlier, test); });
    if (common.empty()) {
      result.stmts.push_back(next);
      continue;
    }
    Stmt& last = result.stmts.back();
    last =
        make_stmt(If{conjunction(common),
                     merge(make_seq({without_tests(last, common), without_tests(next, common)}))});
  }
  if (result.stmts.size() != 1 || steady_tests(result.stmts[0]).empty())
    return make_stmt(std::move(result));
  const Exprs tests = steady_tests(result.stmts[0]);
  return make_stmt(If{conjunction(tests),
                      make_stmt(Seq{result.buffers, {without_tests(result.stmts[0], tests)}})});
}

}  // namespace

Stmt merge_guards(const Stmt& body) { return rewrite(body, merge); }

}  // namespace tw
