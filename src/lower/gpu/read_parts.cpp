#include "ir/traverse.h"
#include "lower/gpu/passes.h"

namespace tw {

std::map<Buffer, ParameterPart> parts_to_bind(const Buffer& weights, const Gpu& gpu) {
  // Half the bindings are left for the rest. Larger parts need a device that allows them.
  const auto most_parts = static_cast<int64_t>(gpu.max_buffers / 2);
  const int64_t fitting = gpu.binding_bytes / weights->type.bytes();
  const int64_t size = weights.size().as_int().value_or(0);
  if (size <= fitting) return {};
  const int64_t length = std::max(fitting, round_up(ceil_div(size, most_parts), 256));
  std::map<Buffer, ParameterPart> parts;
  for (int64_t first = 0; first < size; first += length) {
    const Buffer part(fmt::format("{}_{}", weights->name, parts.size()), weights->type,
                      {std::min(length, size - first)});
    parts[part] = {weights, first};
  }
  return parts;
}

Stmt read_parts(const Stmt& nest, const std::map<Buffer, ParameterPart>& parts) {
  const auto pick = [&](const Expr& e) {
    Expr chosen;
    for (const auto& [part, place] : parts) {
      if (e.op() != Op::Load || e->buffer != place.whole) continue;
      const Expr own = part[{e.arg(0) - place.first}];
      chosen = chosen ? select(lt(e.arg(0), place.first), chosen, own) : own;
    }
    return chosen ? chosen : e;
  };
  if (parts.empty()) return nest;
  return rewrite(nest, [&](const Stmt& stmt) {
    return map_own_exprs(stmt, [&](const Expr& e) { return rewrite(e, pick); });
  });
}

}  // namespace tw
