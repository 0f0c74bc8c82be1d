#include "lower/code_size.h"

#include "arith/region.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

double size_of(const Expr& e) {
  // Unrolling leaves one formula of a table.
  if (e.op() == Op::Select && e.arg(0).op() == Op::Eq && !e.arg(0)->has_data)
    return std::max(size_of(e.arg(1)), size_of(e.arg(2)));
  return arithmetic_in(e) + static_cast<double>(loads_in(e).size());
}

double size_of(const Stmt& stmt) {
  const For* loop = stmt.as<For>();
  const bool is_tile =
      loop != nullptr && (loop->kind == LoopKind::Unrolled || loop->kind == LoopKind::Vectorized);
  double size = stmt.as<Seq>() != nullptr || is_tile ? 0 : 2;
  for (const Expr& e : own_exprs(stmt)) size += size_of(e);
  for (const Stmt& child : children(stmt)) size += size_of(child);
  if (loop == nullptr || loop->kind != LoopKind::Unrolled) return size;
  return size * static_cast<double>(loop->range.extent.as_int().value_or(1));
}

bool picks_a_register(const For& loop) {
  return std::ranges::any_of(
      filter(buffers_used(loop.body), holds_tiles), [&](const Buffer& buffer) {
        return std::ranges::any_of(accesses_to(buffer, loop.body), [&](const Access& access) {
          return uses(access.indices, loop.var);
        });
      });
}

}  // namespace

int64_t code_size(const Stmt& stmt) {
  return static_cast<int64_t>(std::min(size_of(stmt), 0x1p60));
}

Stmt roll_up_loops(const Stmt& stmt, bool (*is_spared)(const For&)) {
  return rewrite(stmt, [&](const Stmt& inner) {
    const For* loop = inner.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Unrolled || picks_a_register(*loop) ||
        (is_spared != nullptr && is_spared(*loop)))
      return inner;
    For serial = *loop;
    serial.kind = LoopKind::Serial;
    return make_stmt(std::move(serial));
  });
}

}  // namespace tw
