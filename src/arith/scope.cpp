#include "arith/scope.h"

#include "ir/traverse.h"

namespace tw {
namespace {

bool extend_to_target(Path& path, const std::function<bool(const Stmt&)>& is_target) {
  if (is_target(path.back())) return true;
  for (const Stmt& child : children(path.back())) {
    path.push_back(child);
    if (extend_to_target(path, is_target)) return true;
    path.pop_back();
  }
  return false;
}

/// Keeps each test's two sides apart, so that a guard still reads "index < extent".
Expr simplify_predicate(const Expr& predicate, const Analyzer& context) {
  Exprs kept;
  for (const Expr& test : conjuncts(predicate)) {
    if (context.prove(test)) continue;
    push_unique(kept, map_args(test, [&](const Expr& side) { return context.simplify(side); }));
  }
  return conjunction(kept);
}

Stmt simplify_header(const Stmt& stmt, const Analyzer& context) {
  const Block* original = stmt.as<Block>();
  if (original == nullptr) {
    return map_own_exprs(stmt, [&](const Expr& e) { return context.simplify(e); });
  }
  Block block = *original;
  block.predicate = simplify_predicate(block.predicate, context);
  for (Axis& axis : block.axes) axis.binding = context.simplify(axis.binding);
  return make_stmt(std::move(block));
}

}  // namespace

Path find_path(const Stmt& root, const std::function<bool(const Stmt&)>& is_target) {
  Path path = {root};
  return extend_to_target(path, is_target) ? path : Path();
}

Analyzer enter(Analyzer outer, const Stmt& parent, const Stmt& child) {
  if (const For* loop = parent.as<For>()) outer.bind(loop->var, loop->range);
  if (const Block* block = parent.as<Block>()) {
    outer.assume(block->predicate);
    outer.bind(block->axes);
  }
  if (const If* branch = parent.as<If>();
      branch != nullptr && branch->then_case != branch->else_case) {
    outer.assume(child == branch->then_case ? branch->condition : ~branch->condition);
  }
  return outer;
}

Analyzer context_at(const Path& path, Analyzer outer) {
  for (size_t i = 1; i < path.size(); ++i) outer = enter(std::move(outer), path[i - 1], path[i]);
  return outer;
}

Stmt map_children(const Stmt& stmt, const Analyzer& context,
                  const std::function<Stmt(const Stmt&, const Analyzer&)>& f) {
  return map_children(stmt, [&](const Stmt& child) {
    return stmt.as<Seq>() != nullptr ? f(child, context) : f(child, enter(context, stmt, child));
  });
}

Stmt simplify(const Stmt& stmt, const Analyzer& context) {
  if (const If* branch = stmt.as<If>()) {
    const Expr test = context.simplify(branch->condition);
    if (test.op() == Op::Const) {
      return simplify(make_stmt(If{test, branch->then_case, branch->else_case}), context);
    }
  }
  const Stmt result =
      map_children(simplify_header(stmt, context), context,
                   [](const Stmt& child, const Analyzer& inner) { return simplify(child, inner); });
  const For* loop = result.as<For>();
  return loop != nullptr && is_empty(loop->body) ? loop->body : result;
}

}  // namespace tw
