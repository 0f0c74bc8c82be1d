#pragma once

// Walking and rewriting. A rewrite that changes nothing returns the node that it was given.

#include <functional>

#include "ir/stmt.h"

namespace tw {

using ExprRewriter = std::function<Expr(const Expr&)>;
using StmtRewriter = std::function<Stmt(const Stmt&)>;

/// Applies `f` to the direct operands.
Expr map_args(const Expr& e, const ExprRewriter& f);
/// Applies `f` to every node, operands first.
Expr rewrite(const Expr& e, const ExprRewriter& f);
/// Calls `f` on every node, operands first.
void walk(const Expr& e, const std::function<void(const Expr&)>& f);

std::vector<Stmt> children(const Stmt& stmt);
/// Applies `f` to the direct children.
Stmt map_children(const Stmt& stmt, const StmtRewriter& f);
/// Applies `f` to every statement, children first.
Stmt rewrite(const Stmt& stmt, const StmtRewriter& f);
/// Calls `f` on every statement, parents first.
void walk(const Stmt& stmt, const std::function<void(const Stmt&)>& f);
/// Puts `replacement` where the node `target` is.
Stmt replace(const Stmt& root, const Stmt& target, const Stmt& replacement);

/// The expressions that this statement holds itself, without those of its children or buffers.
Exprs own_exprs(const Stmt& stmt);
Stmt map_own_exprs(const Stmt& stmt, const ExprRewriter& f);

Expr substitute(const Expr& e, const VarMap& values);
Exprs substitute(const Exprs& exprs, const VarMap& values);
/// A temporary whose shape changes is replaced by a new buffer.
Stmt substitute(const Stmt& stmt, const VarMap& values);
/// Pairs each variable with the value at the same position.
VarMap zip_vars(const std::vector<Var>& vars, const Exprs& values);
/// A copy whose loops, axes, locals, blocks and temporaries all have new identities.
Stmt fresh_copy(const Stmt& stmt, std::string_view loop_suffix = "");

using IndexRewriter = std::function<Exprs(const Exprs&)>;
/// Moves every access to `from`, and its allocation, to `to`. Indices pass through `f`, if given.
Stmt redirect(const Stmt& stmt, const Buffer& from, const Buffer& to, const IndexRewriter& f = {});
/// The same throughout a function, parameters included.
Function redirect(const Function& func, const Buffer& from, const Buffer& to,
                  const IndexRewriter& f = {});

/// Calls `f` on every expression in the statement, and on all their parts.
void walk_exprs(const Stmt& stmt, const std::function<void(const Expr&)>& f);

}  // namespace tw
