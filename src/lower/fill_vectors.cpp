// A register tile whose columns end inside a vector would blend every update with a mask. But the
// lanes past the end of a buffer belong to nobody, so they may as well be computed:
//
//   vectorized for j in range(8):              vectorized for j in range(8):
//       if 8 + j < 12:                  =>         v = w[8 + j] if 8 + j < 12 else 0
//           sum[8 + j] += x * w[8 + j]             sum[8 + j] += x * v
//
// The buffer grows to whole vectors, and only the loads keep a mask, which all rows share.

#include "arith/scope.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// The vector loop with its store made on all lanes. Absent unless it stores to the last dimension
/// of `buffer`, in an aligned vector, under a guard that only keeps it inside that dimension.
Stmt fill_vector(const For& loop, const Buffer& buffer, const Analyzer& context) {
  const If* guard = loop.body.as<If>();
  if (guard == nullptr || guard->else_case || guard->condition->has_data) return {};
  const Store* store = guard->then_case.as<Store>();
  if (store == nullptr || store->buffer != buffer || store->indices.empty()) return {};
  const Expr& column = store->indices.back();
  const VarMap first_lane = {{loop.var, 0}};
  const Expr start = substitute(column, first_lane);
  if (!context.prove_equal(column, start + loop.var) ||
      !context.prove_equal(start % loop.range.extent, 0) ||
      uses(slice(store->indices, 0, store->indices.size() - 1), loop.var))
    return {};
  Analyzer inside = context.assuming(substitute(guard->condition, first_lane));
  inside.bind(loop.var, loop.range);
  const Expr exists = lt(column, buffer->shape.back());
  if (!inside.assuming(exists).prove(guard->condition)) return {};
  const Expr own = buffer[store->indices];
  bool is_plain = true;
  const Expr value = rewrite(store->value, [&](const Expr& e) {
    if (e.op() != Op::Load || e == own) return e;
    is_plain &= e->buffer != buffer;
    return uses(e, loop.var) ? select(exists, e, make_const(e.type(), 0)) : e;
  });
  if (!is_plain) return {};
  For filled = loop;
  filled.body = make_stmt(If{substitute(guard->condition, first_lane),
                             make_stmt(Store{buffer, store->indices, value})});
  return make_stmt(std::move(filled));
}

/// Changes all the stores to the buffer or none, so that no lane is read before it is written.
Stmt fill_buffer(const Stmt& scope, const Buffer& buffer, const Analyzer& context) {
  Expr lanes;
  bool is_possible = true;
  const std::function<Stmt(const Stmt&, const Analyzer&)> visit = [&](const Stmt& stmt,
                                                                      const Analyzer& known) {
    if (!is_possible || !contains(buffers_written(stmt), buffer)) return stmt;
    const For* loop = stmt.as<For>();
    if (loop == nullptr || loop->kind != LoopKind::Vectorized) {
      is_possible = stmt.as<Store>() == nullptr;
      return map_children(stmt, known, visit);
    }
    if (!lanes) lanes = loop->range.extent;
    const Stmt filled = lanes == loop->range.extent ? fill_vector(*loop, buffer, known) : Stmt();
    is_possible = static_cast<bool>(filled);
    return filled ? filled : stmt;
  };
  const Stmt result = map_children(scope, context, visit);
  if (!is_possible || !lanes) return scope;
  Exprs shape = buffer->shape;
  shape.back() = context.simplify(ceil_div(shape.back(), lanes) * lanes);
  return redirect(result, buffer, buffer.reshaped(shape));
}

Stmt fill_inside(Stmt stmt, const Analyzer& context) {
  for (const Buffer& buffer : filter(as_seq(stmt).buffers, holds_tiles))
    stmt = fill_buffer(stmt, buffer, context);
  return map_children(stmt, context, fill_inside);
}

}  // namespace

Stmt fill_vectors(const Stmt& body) { return fill_inside(body, {}); }

}  // namespace tw
