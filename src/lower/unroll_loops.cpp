#include "ir/traverse.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// A loop that would become more statements than this stays a loop, which is as fast.
constexpr int64_t kMaxStatements = 2048;

Stmt unroll(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  if (loop == nullptr || loop->kind != LoopKind::Unrolled) return stmt;
  int64_t size = 0;
  walk(loop->body, [&](const Stmt& inner) { size += inner.as<Store>() != nullptr ? 1 : 0; });
  const int64_t extent = loop->range.extent.as_int().value();
  if (extent > kMaxStatements / std::max<int64_t>(size, 1)) return stmt;
  Seq copies;
  for (int64_t i = 0; i < extent; ++i)
    copies.stmts.push_back(substitute(loop->body, {{loop->var, i}}));
  return make_stmt(std::move(copies));
}

}  // namespace

Stmt unroll_loops(const Stmt& body) { return rewrite(body, unroll); }

}  // namespace tw
