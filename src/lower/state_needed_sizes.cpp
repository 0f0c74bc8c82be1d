#include "arith/polynomial.h"
#include "ir/traverse.h"
#include "lower/passes.h"

namespace tw {
namespace {

/// The open sizes that are factors of a spatial extent of every block inside.
std::vector<Var> needed_sizes(const Stmt& stmt) {
  std::vector<Var> sizes;
  if (const Block* block = stmt.as<Block>()) {
    for (const Axis& axis : block->axes_of(AxisKind::Spatial)) {
      const Polynomial extent = Polynomial::of(axis.domain.extent);
      if (extent.terms().size() != 1 || extent.constant() != 0) continue;
      for (const Expr& atom : extent.terms()[0].atoms) {
        if (atom.op() == Op::Var && atom->role == VarRole::Size) push_unique(sizes, atom);
      }
    }
    return sizes;
  }
  const std::vector<Stmt> inside = children(stmt);
  for (const Stmt& child : inside) {
    const std::vector<Var> own = needed_sizes(child);
    sizes = &child == inside.data()
                ? own
                : filter(sizes, [&](const Var& size) { return contains(own, size); });
  }
  return sizes;
}

Stmt guard_nests(const Stmt& stmt, std::vector<Var> known, bool starts_nest) {
  if (stmt.as<Block>() != nullptr) return stmt;
  Expr test = true;
  for (const Var& size :
       starts_nest&& stmt.as<For>() != nullptr ? needed_sizes(stmt) : std::vector<Var>()) {
    if (!contains(known, size)) test = test & lt(0, known.emplace_back(size));
  }
  return make_stmt(If{test, map_children(stmt, [&](const Stmt& child) {
                        return guard_nests(child, known, stmt.as<Seq>() != nullptr);
                      })});
}

}  // namespace

Stmt state_needed_sizes(const Stmt& body) { return guard_nests(body, {}, true); }

}  // namespace tw
