#include "arith/region.h"
#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// Reads need no room of their own: an element that is read has been written.
Stmt compact(const Stmt& scope, const Buffer& buffer, const Analyzer& context,
             const std::vector<Var>& varying) {
  const std::vector<Access> writes =
      filter(accesses_to(buffer, scope), [](const Access& access) { return access.is_write; });
  const std::vector<std::optional<Interval>> box = hull(writes, buffer.rank(), context);
  Exprs shape = buffer->shape;
  Exprs origin(shape.size(), 0);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (!box[dim] || uses_any(box[dim]->span, varying)) continue;
    const Expr extent = context.simplify(box[dim]->span + 1);
    // A register tile keeps whole vectors even where they overhang the buffer.
    if (!holds_tiles(buffer) && context.prove(le(shape[dim], extent))) continue;
    shape[dim] = context.simplify(maximum(extent, 0));
    origin[dim] = box[dim]->min;
  }
  if (shape == buffer->shape && origin == Exprs(shape.size(), 0)) return scope;
  return redirect(scope, buffer, buffer.reshaped(shape), [&](Exprs indices) {
    for (size_t dim = 0; dim < indices.size(); ++dim) indices[dim] = indices[dim] - origin[dim];
    return indices;
  });
}

Stmt compact_inside(Stmt stmt, const Analyzer& context, std::vector<Var> varying) {
  for (const Buffer& buffer : as_seq(stmt).buffers) stmt = compact(stmt, buffer, context, varying);
  if (const For* loop = stmt.as<For>()) varying.push_back(loop->var);
  if (const Let* let = stmt.as<Let>()) varying.push_back(let->var);
  return map_children(stmt, context, [&](const Stmt& child, const Analyzer& inner) {
    return compact_inside(child, inner, varying);
  });
}

}  // namespace

Stmt compact_buffers(const Stmt& body) { return compact_inside(body, {}, {}); }

}  // namespace tw
