#include "ir/verifier.h"

#include <set>

#include "ir/traverse.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

class Verifier {
 public:
  void function(const Function& func) {
    for (const Var& var : symbols(func)) {
      if (var->role == VarRole::Size || contains(func.params, Param(var))) vars_.insert(var);
    }
    for (const Buffer& buffer : func.buffer_params()) enter(buffer);
    check(func.body);
  }

 private:
  void enter(const Var& var) {
    if (!vars_.insert(var).second) fail("variable '{}' is bound twice", var->name);
  }

  void enter(const Buffer& buffer) {
    for (const Expr& extent : buffer->shape) check(extent);
    if (!buffers_.insert(buffer).second) fail("buffer '{}' is declared twice", buffer->name);
  }

  void check(const Buffer& buffer) const {
    if (!buffers_.contains(buffer)) fail("buffer '{}' is used outside its scope", buffer->name);
  }

  void check(const Expr& e) const {
    walk(e, [&](const Expr& node) {
      if (node->buffer) check(node->buffer);
      if (node.op() == Op::Var && !vars_.contains(node)) {
        fail("variable '{}' is used outside its scope", node->name);
      }
    });
  }

  void check(const Stmt& stmt) {
    for (const Expr& e : own_exprs(stmt)) check(e);
    std::vector<Var> bound;
    if (const Store* store = stmt.as<Store>()) check(store->buffer);
    if (const auto* hint = stmt.as<Prefetch>()) check(hint->buffer);
    if (const For* loop = stmt.as<For>()) bound = {loop->var};
    if (const Let* let = stmt.as<Let>()) bound = {let->var};
    if (const Block* block = stmt.as<Block>()) {
      if (!block_ids_.insert(block->id).second) fail("block '{}' appears twice", block->name);
      for (const Axis& axis : block->axes) bound.push_back(axis.var);
    }
    const std::vector<Buffer> allocated = as_seq(stmt).buffers;
    for (const Buffer& buffer : allocated) enter(buffer);
    for (const Var& var : bound) enter(var);
    for (const Stmt& child : children(stmt)) check(child);
    for (const Var& var : bound) vars_.erase(var);
    for (const Buffer& buffer : allocated) buffers_.erase(buffer);
  }

  std::set<Var> vars_;
  std::set<Buffer> buffers_;
  std::set<int64_t> block_ids_;
};

}  // namespace

void verify(const Function& func) { Verifier().function(func); }

}  // namespace tw
