#include "ir/gpu_hints.h"
#include "ir/scopes.h"
#include "lower/gpu/loops.h"
#include "lower/gpu/passes.h"
#include "lower/gpu/warp_product.h"

namespace tw {
namespace {

/// The narrowest type that holds whatever is stored to the buffer.
DType stored_type_of(const Buffer& buffer, const Stmt& nest) {
  std::vector<DType> types;
  for (const Store& store : stores_in(nest)) {
    if (store.buffer == buffer) push_unique(types, narrow_form(store.value).type());
  }
  return types.size() == 1 ? types[0] : buffer->type;
}

Stmt repack(const Stmt& nest, const Buffer& wide, DType type) {
  const Buffer packed(wide->name, type, wide->shape, kPackedShared);
  const auto widen = [&](const Expr& e) {
    return e->buffer == wide ? cast(wide->type, packed[e->args]) : e;
  };
  return rewrite(nest, [&](const Stmt& old) {
    Stmt stmt = map_own_exprs(old, [&](const Expr& e) { return rewrite(e, widen); });
    if (const Store* store = stmt.as<Store>(); store != nullptr && store->buffer == wide) {
      const Expr value = type == wide->type ? store->value : narrow_form(store->value);
      return make_stmt(Store{packed, store->indices, value});
    }
    if (stmt.as<Seq>() == nullptr) return stmt;
    Seq seq = *stmt.as<Seq>();
    std::ranges::replace(seq.buffers, wide, packed);
    return make_stmt(std::move(seq));
  });
}

}  // namespace

Stmt pack_operands(const Stmt& nest, const ThreadGroup& group, const Gpu& gpu) {
  std::map<Buffer, DType> types;
  walk(nest, [&](const Stmt& stmt) {
    const std::optional<WarpProduct> product = match_warp_product(stmt, group);
    if (!product) return;
    const DType left = stored_type_of(product->left->buffer, nest);
    const DType right = stored_type_of(product->right->buffer, nest);
    if (find_matrix_instruction(gpu, left, right) != nullptr)
      types.insert({{product->left->buffer, left}, {product->right->buffer, right}});
  });
  Stmt result = nest;
  for (const auto& [buffer, type] : types) result = repack(result, buffer, type);
  return result;
}

}  // namespace tw
