#include <utility>

#include "arith/region.h"
#include "ir/stage.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// For a block that has temporaries, and none around it. Each axis that is bound to data
/// becomes a size, which the later passes can reason about. Memory is set aside before any data is
/// read, so the temporaries get room for all of that axis's domain.
Stmt open_with_sizes(Block block) {
  std::vector<For> domains;
  std::vector<Let> sizes;
  for (Axis& axis : block.axes) {
    if (!axis.binding->has_data || axis.domain.min.as_int() != 0) continue;
    domains.push_back({.var = axis.var, .range = axis.domain});
    const Var size = make_size_var(axis.var->name);
    sizes.push_back({size, std::exchange(axis.binding, size)});
  }
  for (const Buffer& buffer : buffers_allocated(block.body)) {
    const Exprs shape = map(buffer->shape, [&](const Expr& extent) {
      const std::optional<Interval> extents = relax(extent, domains, {});
      return extents ? extents->max : extent;
    });
    if (shape != buffer->shape) block.body = redirect(block.body, buffer, buffer.reshaped(shape));
  }
  Stmt body = open_block(block);
  for (const Let& size : sizes) body = make_stmt(Let{size.var, size.value, body});
  return body;
}

Stmt remove(const Stmt& stmt, bool may_be_parallel, bool has_temporaries) {
  if (const Block* block = stmt.as<Block>()) {
    const bool stands_alone =
        !has_temporaries && is_true(block->predicate) &&
        std::ranges::any_of(block->axes, [](const Axis& axis) { return axis.binding->has_data; }) &&
        !buffers_allocated(block->body).empty();
    return remove(stands_alone ? open_with_sizes(*block) : open_block(*block), may_be_parallel,
                  has_temporaries);
  }
  has_temporaries |= stmt.as<Seq>() != nullptr && !stmt.as<Seq>()->buffers.empty();
  const For* original = stmt.as<For>();
  if (original == nullptr) {
    return map_children(
        stmt, [&](const Stmt& child) { return remove(child, may_be_parallel, has_temporaries); });
  }
  For loop = *original;
  if (!loads_in(loop.range.min).empty()) {
    const Var first = make_value_var("first", kIndex);
    const Expr value = std::exchange(loop.range.min, first);
    return remove(make_stmt(Let{first, value, make_stmt(std::move(loop))}), may_be_parallel,
                  has_temporaries);
  }
  if (loop.range.extent.as_int() == 1) {
    return remove(substitute(loop.body, {{loop.var, loop.range.min}}), may_be_parallel,
                  has_temporaries);
  }
  const bool is_tile = loop.kind == LoopKind::Unrolled || loop.kind == LoopKind::Vectorized;
  const bool keeps_kind = is_tile ? loop.range.extent.as_int().has_value()
                                  : loop.kind == LoopKind::Parallel && may_be_parallel;
  if (!keeps_kind) loop.kind = LoopKind::Serial;
  loop.var = make_index_var(original->var->name);
  loop.range.min = 0;
  loop.body = remove(
      substitute(loop.body, {{original->var, original->range.min + loop.var}}),
      may_be_parallel && loop.kind != LoopKind::Parallel && loop.kind != LoopKind::Vectorized,
      has_temporaries);
  return make_stmt(std::move(loop));
}

}  // namespace

Stmt remove_blocks(const Stmt& body) { return remove(body, true, false); }

}  // namespace tw
