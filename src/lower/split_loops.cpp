#include "arith/scope.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// Two borders make three pieces. Each split nests the bounds of the last in its own, so a long
/// chain of tests would give bounds of exponential size.
constexpr int kMostSplits = 3;

Stmt piece_of(For loop, const Expr& begin, const Expr& end, const Stmt& body, int splits);

Stmt split_at_test(const Stmt& stmt, int splits) {
  const For* loop = stmt.as<For>();
  const If* branch = loop != nullptr ? loop->body.as<If>() : nullptr;
  const auto is_serial = [](const For& inner) { return inner.kind == LoopKind::Serial; };
  if (splits == kMostSplits || branch == nullptr || !branch->else_case || !is_serial(*loop) ||
      loop->range.extent->has_data || has_loops(loop->body, is_serial))
    return stmt;
  const std::optional<Expr> slack = slack_of(branch->condition);
  const std::optional<Polynomial> slope =
      slack ? stride_along(Polynomial::of(*slack), loop->var) : std::nullopt;
  if (!slope || !slope->is_constant() || slope->constant() == 0) return stmt;
  const int64_t step = slope->constant();
  const Expr at_zero = substitute(*slack, {{loop->var, 0}});
  const Expr change = step < 0 ? at_zero / -step + 1 : ceil_div(-at_zero, Expr(step));
  const Expr middle = maximum(minimum(change, loop->range.extent), 0);
  return make_seq(
      {piece_of(*loop, 0, middle, step < 0 ? branch->then_case : branch->else_case, splits + 1),
       piece_of(*loop, middle, loop->range.extent, step < 0 ? branch->else_case : branch->then_case,
                splits + 1)});
}

Stmt piece_of(For loop, const Expr& begin, const Expr& end, const Stmt& body, int splits) {
  loop.range.extent = end - begin;
  loop.body = substitute(body, {{loop.var, loop.var + begin}});
  return split_at_test(make_stmt(std::move(loop)), splits);
}

}  // namespace

Stmt split_loops(const Stmt& body) {
  return rewrite(body, [](const Stmt& stmt) { return split_at_test(stmt, 0); });
}

}  // namespace tw
