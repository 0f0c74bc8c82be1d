#include "ir/traverse.h"

namespace tw {
namespace {

template <class Form, class F>
void each_child(Form& form, const F& f) {
  using Kind = std::remove_const_t<Form>;
  const auto if_present = [&](auto& child) {
    if (child) f(child);
  };
  if constexpr (std::is_same_v<Kind, Seq>) {
    for (auto& child : form.stmts) f(child);
  } else if constexpr (std::is_same_v<Kind, If>) {
    f(form.then_case);
    if_present(form.else_case);
  } else if constexpr (std::is_same_v<Kind, Block>) {
    if_present(form.init);
    f(form.body);
  } else if constexpr (std::is_same_v<Kind, For> || std::is_same_v<Kind, Let>) {
    f(form.body);
  }
}

template <class Form, class F>
void each_expr(Form& form, const F& f) {
  using Kind = std::remove_const_t<Form>;
  if constexpr (std::is_same_v<Kind, For>) {
    f(form.range.min);
    f(form.range.extent);
  } else if constexpr (std::is_same_v<Kind, Block>) {
    for (auto& axis : form.axes) {
      f(axis.domain.min);
      f(axis.domain.extent);
      f(axis.binding);
    }
    f(form.predicate);
  } else if constexpr (std::is_same_v<Kind, Store>) {
    f(form.value);
    for (auto& index : form.indices) f(index);
    if (form.mask) f(form.mask);
  } else if constexpr (std::is_same_v<Kind, If>) {
    f(form.condition);
  } else if constexpr (std::is_same_v<Kind, Let>) {
    f(form.value);
  } else if constexpr (std::is_same_v<Kind, Prefetch>) {
    f(form.offset);
  }
}

Stmt rewrite_exprs(const Stmt& stmt, const ExprRewriter& f) {
  return rewrite(stmt, [&](const Stmt& node) { return map_own_exprs(node, f); });
}

}  // namespace

Expr map_args(const Expr& e, const ExprRewriter& f) {
  // Most rewrites change nothing, and then allocate nothing.
  Exprs changed;
  for (size_t at = 0; at < e->args.size(); ++at) {
    Expr arg = f(e->args[at]);
    if (arg.is(e->args[at])) continue;
    if (changed.empty()) changed = e->args;
    changed[at] = std::move(arg);
  }
  return changed.empty() ? e : with_args(e, std::move(changed));
}

Expr rewrite(const Expr& e, const ExprRewriter& f) {
  return f(map_args(e, [&](const Expr& arg) { return rewrite(arg, f); }));
}

void walk(const Expr& e, const std::function<void(const Expr&)>& f) {
  for (const Expr& arg : e->args) walk(arg, f);
  f(e);
}

std::vector<Stmt> children(const Stmt& stmt) {
  std::vector<Stmt> found;
  const auto add = [&](const Stmt& child) { found.push_back(child); };
  std::visit([&](const auto& form) { each_child(form, add); }, stmt->form);
  return found;
}

Stmt map_children(const Stmt& stmt, const StmtRewriter& f) {
  std::vector<Stmt> after;
  bool is_same = true;
  const auto add = [&](const Stmt& child) { is_same &= after.emplace_back(f(child)) == child; };
  std::visit([&](const auto& form) { each_child(form, add); }, stmt->form);
  if (is_same) return stmt;
  auto next = after.begin();
  return std::visit(
      [&](auto form) {
        each_child(form, [&](Stmt& child) { child = *next++; });
        return make_stmt(std::move(form));
      },
      stmt->form);
}

Stmt rewrite(const Stmt& stmt, const StmtRewriter& f) {
  return f(map_children(stmt, [&](const Stmt& child) { return rewrite(child, f); }));
}

void walk(const Stmt& stmt, const std::function<void(const Stmt&)>& f) {
  f(stmt);
  const auto visit = [&](const Stmt& child) { walk(child, f); };
  std::visit([&](const auto& form) { each_child(form, visit); }, stmt->form);
}

Stmt replace(const Stmt& root, const Stmt& target, const Stmt& replacement) {
  if (root == target) return replacement;
  return map_children(root, [&](const Stmt& child) { return replace(child, target, replacement); });
}

Exprs own_exprs(const Stmt& stmt) {
  Exprs found;
  const auto add = [&](const Expr& e) { found.push_back(e); };
  std::visit([&](const auto& form) { each_expr(form, add); }, stmt->form);
  return found;
}

Stmt map_own_exprs(const Stmt& stmt, const ExprRewriter& f) {
  const Exprs before = own_exprs(stmt);
  const Exprs after = map(before, f);
  if (std::ranges::equal(before, after, &Expr::is)) return stmt;
  auto next = after.begin();
  return std::visit(
      [&](auto form) {
        each_expr(form, [&](Expr& e) { e = *next++; });
        return make_stmt(std::move(form));
      },
      stmt->form);
}

Expr substitute(const Expr& e, const VarMap& values) {
  if (values.empty() || e->newest_var < values.begin()->first->payload) return e;
  if (e.op() == Op::Var) {
    const auto found = values.find(e);
    return found == values.end() ? e : found->second;
  }
  if (e.op() == Op::Select) {
    // Skipping a dead arm keeps unrolling linear in a chain of choices.
    const Expr condition = substitute(e.arg(0), values);
    if (condition.op() == Op::Const) return substitute(e.arg(is_true(condition) ? 1 : 2), values);
  }
  return map_args(e, [&](const Expr& arg) { return substitute(arg, values); });
}

Exprs substitute(const Exprs& exprs, const VarMap& values) {
  return map(exprs, [&](const Expr& e) { return substitute(e, values); });
}

Stmt substitute(const Stmt& stmt, const VarMap& values) {
  return rewrite(stmt, [&](const Stmt& node) {
    Stmt result = map_own_exprs(node, [&](const Expr& e) { return substitute(e, values); });
    if (const Seq* seq = node.as<Seq>()) {
      for (const Buffer& buffer : seq->buffers) {
        Exprs shape = substitute(buffer->shape, values);
        if (shape != buffer->shape) result = redirect(result, buffer, buffer.reshaped(shape));
      }
    }
    return result;
  });
}

VarMap zip_vars(const std::vector<Var>& vars, const Exprs& values) {
  VarMap pairs;
  for (size_t i = 0; i < vars.size(); ++i) pairs[vars[i]] = values.at(i);
  return pairs;
}

Stmt fresh_copy(const Stmt& stmt, std::string_view loop_suffix) {
  VarMap renamed;
  const auto rename = [&](const Var& var) { renamed.emplace(var, fresh_copy(var)); };
  walk(stmt, [&](const Stmt& node) {
    if (const For* loop = node.as<For>())
      renamed.emplace(loop->var, fresh_copy(loop->var, loop_suffix));
    if (const Let* let = node.as<Let>()) rename(let->var);
    if (const Block* block = node.as<Block>()) {
      for (const Axis& axis : block->axes) rename(axis.var);
    }
  });
  return rewrite(substitute(stmt, renamed), [&](const Stmt& node) {
    const auto rebind = [&](auto form) {
      form.var = renamed.at(form.var);
      return form;
    };
    if (const For* loop = node.as<For>()) return make_stmt(rebind(*loop));
    if (const Let* let = node.as<Let>()) return make_stmt(rebind(*let));
    if (const Block* block = node.as<Block>()) {
      Block copy = *block;
      copy.id = next_id();
      copy.axes = map(copy.axes, rebind);
      return make_stmt(std::move(copy));
    }
    Stmt result = node;
    for (const Buffer& buffer : as_seq(node).buffers) {
      result = redirect(result, buffer, buffer.reshaped(buffer->shape));
    }
    return result;
  });
}

Stmt redirect(const Stmt& stmt, const Buffer& from, const Buffer& to, const IndexRewriter& f) {
  const auto moved = [&](const Exprs& indices) { return f ? f(indices) : indices; };
  const auto move_load = [&](const Expr& e) {
    if (e->buffer != from) return e;
    if (e.op() == Op::Load) return to[moved(e->args)];
    return make_masked_load(to, moved({e.arg(0)})[0], e.arg(1));
  };
  const Stmt loaded = rewrite_exprs(stmt, [&](const Expr& e) { return rewrite(e, move_load); });
  return rewrite(loaded, [&](const Stmt& node) {
    if (const Store* store = node.as<Store>(); store != nullptr && store->buffer == from) {
      return make_stmt(Store{to, moved(store->indices), store->value, store->mask});
    }
    if (const auto* hint = node.as<Prefetch>(); hint != nullptr && hint->buffer == from) {
      return make_stmt(Prefetch{to, moved({hint->offset})[0]});
    }
    if (const Seq* seq = node.as<Seq>(); seq != nullptr && contains(seq->buffers, from)) {
      Seq copy = *seq;
      std::ranges::replace(copy.buffers, from, to);
      return make_stmt(std::move(copy));
    }
    return node;
  });
}

Function redirect(const Function& func, const Buffer& from, const Buffer& to,
                  const IndexRewriter& f) {
  Function result = func.with_body(redirect(func.body, from, to, f));
  std::ranges::replace(result.params, Param(from), Param(to));
  return result;
}

void walk_exprs(const Stmt& stmt, const std::function<void(const Expr&)>& f) {
  walk(stmt, [&](const Stmt& node) {
    for (const Expr& e : own_exprs(node)) walk(e, f);
  });
}

}  // namespace tw
