#include <utility>

#include "ir/stage.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

Stmt remove(const Stmt& stmt, bool may_be_parallel) {
  if (const Block* block = stmt.as<Block>()) return remove(open_block(*block), may_be_parallel);
  const For* original = stmt.as<For>();
  if (original == nullptr) {
    return map_children(stmt, [&](const Stmt& child) { return remove(child, may_be_parallel); });
  }
  For loop = *original;
  if (!loads_in(loop.range.min).empty()) {
    const Var first = make_value_var("first", kIndex);
    const Expr value = std::exchange(loop.range.min, first);
    return remove(make_stmt(Let{first, value, make_stmt(std::move(loop))}), may_be_parallel);
  }
  if (loop.range.extent.as_int() == 1) {
    return remove(substitute(loop.body, {{loop.var, loop.range.min}}), may_be_parallel);
  }
  const bool is_tile = loop.kind == LoopKind::Unrolled || loop.kind == LoopKind::Vectorized;
  const bool keeps_kind = is_tile ? loop.range.extent.as_int().has_value()
                                  : loop.kind == LoopKind::Parallel && may_be_parallel;
  if (!keeps_kind) loop.kind = LoopKind::Serial;
  loop.var = make_index_var(original->var->name);
  loop.range.min = 0;
  loop.body = remove(
      substitute(loop.body, {{original->var, original->range.min + loop.var}}),
      may_be_parallel && loop.kind != LoopKind::Parallel && loop.kind != LoopKind::Vectorized);
  return make_stmt(std::move(loop));
}

}  // namespace

Stmt remove_blocks(const Stmt& body) { return remove(body, true); }

}  // namespace tw
