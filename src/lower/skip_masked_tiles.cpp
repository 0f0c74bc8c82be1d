// The scores of causal attention are `dot if j <= i else lowest`. For a tile of 6 x 16 at (i0, j0):
//
//   dot = 0                                dot = 0
//   for d in range(64): dot += ...    =>   if j0 <= i0 + 5:
//   score = ...                                for d in range(64): dot += ...
//                                          score = ...

#include "arith/region.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// Holds if any element of the tile is read. Tests of one loop alone are tails, and are left out.
Expr may_be_read(const Access& read, const Analyzer& context) {
  Exprs tests;
  for (const Expr& test : conjuncts(read.guard)) {
    const auto is_tested = [&](const For& loop) { return uses(test, loop.var); };
    const auto is_row = [&](const For& loop) { return loop.kind == LoopKind::Unrolled; };
    const std::vector<For> tested = filter(read.loops, is_tested);
    const auto is_apart = [&](const For& loop) {
      return is_row(loop) && !uses(read.indices.back(), loop.var);
    };
    if (test->has_data || std::ranges::none_of(tested, is_apart) ||
        std::ranges::all_of(tested, is_row))
      continue;
    const std::optional<Expr> slack = slack_of(test);
    if (const auto values = slack ? relax(*slack, read.loops, context) : std::nullopt)
      tests.push_back(le(0, values->max));
  }
  return conjunction(tests);
}

Stmt skip_inside(Stmt stmt, const Analyzer& context) {
  stmt = map_children(stmt, context, skip_inside);
  if (stmt.as<Seq>() == nullptr) return stmt;
  Seq tile = *stmt.as<Seq>();
  if (tile.buffers.size() != 1 || !is_local(tile.buffers[0]) || tile.stmts.size() != 3) return stmt;
  Stmt& sum = tile.stmts[1];
  const std::vector<Buffer> own = concat(tile.buffers, buffers_allocated(sum));
  const auto is_own = [&](const Buffer& buffer) { return contains(own, buffer); };
  if (!std::ranges::all_of(buffers_written(sum), is_own)) return stmt;
  Expr is_needed = false;
  for (const Access& read : accesses_to(tile.buffers[0], tile.stmts[2]))
    is_needed = is_needed | (read.indices.empty() ? true : may_be_read(read, context));
  if (context.prove(is_needed)) return stmt;
  sum = make_stmt(If{context.simplify(is_needed), sum});
  return make_stmt(std::move(tile));
}

}  // namespace

Stmt skip_masked_tiles(const Stmt& body) { return skip_inside(body, {}); }

}  // namespace tw
