#include <set>

#include "ir/scopes.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

/// What to call an index that is no sum or product. Empty if it needs no name.
std::string_view kind_of(const Expr& e) {
  switch (e && is_index(e) ? e.op() : Op::Const) {
    case Op::FloorDiv: return "outer";
    case Op::FloorMod: return "inner";
    case Op::Min:
    case Op::Max: return "limit";
    default: return "";
  }
}

/// `left < right` with no negative term on either side, for `0 <= slack`.
Expr comparison_of(const Polynomial& slack) {
  const Polynomial left = -slack.terms_where([](const Term& term) { return term.coefficient < 0; });
  if (left.is_constant()) return le(-slack.constant(), slack.without_constant().to_expr());
  if (slack.constant() == 0) return le(left.to_expr(), (slack + left).to_expr());
  return lt(left.to_expr(), (slack + left + 1).to_expr());
}

/// Writes `var` wherever that saves spelling out all the terms of `value`.
Expr abbreviate(const Expr& e, const Polynomial& value, const Var& var) {
  const auto inside = [&](const Expr& node) {
    return map_args(node, [&](const Expr& arg) { return abbreviate(arg, value, var); });
  };
  const std::optional<Expr> slack = slack_of(e);
  if (!slack && !is_index(e)) return inside(e);
  const Polynomial before = Polynomial::of(slack ? *slack : e);
  Polynomial after = before.constant();
  for (const Term& term : before.terms())
    after = after + Polynomial::of(product(map(term.atoms, inside))) * term.coefficient;
  const Polynomial times = after.quotient(value.without_constant());
  const size_t count = times.terms().size() + (times.constant() != 0 ? 1 : 0);
  if (const Polynomial rest = after - times * value;
      rest.terms().size() + count * value.terms().size() == after.terms().size()) {
    after = rest + times * Polynomial::of(var);
  }
  if (after == before) return e;
  return slack ? comparison_of(after) : after.to_expr();
}

/// Binds the variable as late as it can without entering a loop.
Stmt bind_late(const Stmt& stmt, const Var& var, const Expr& value) {
  const auto needs = [&](const Stmt& part) { return contains(free_vars(part), var); };
  if (!needs(stmt)) return stmt;
  const auto descend = [&](const Stmt& part) { return bind_late(part, var, value); };
  const std::vector<Stmt> parts = children(stmt);
  if (stmt.as<For>() == nullptr && !uses(own_exprs(stmt), var) &&
      std::ranges::count_if(parts, needs) <= 1 &&
      (stmt.as<Let>() == nullptr || stmt.as<Let>()->body.as<If>() != nullptr))
    return map_children(stmt, descend);
  Seq seq = as_seq(stmt);
  const auto first =
      static_cast<size_t>(std::ranges::find_if(seq.stmts, needs) - seq.stmts.begin());
  seq.stmts = concat(slice(seq.stmts, 0, first),
                     {make_stmt(Let{var, value, make_seq(slice(seq.stmts, first))})});
  return make_stmt(std::move(seq));
}

/// That of a loop or of a local index. Otherwise null.
Var index_bound_by(const Stmt& stmt) {
  if (const For* loop = stmt.as<For>()) return loop->var;
  const Let* let = stmt.as<Let>();
  return let != nullptr && is_index(let->var) ? let->var : Var();
}

/// `unbound` has the indices that are bound inside `stmt`.
Stmt name_indices(Stmt stmt, std::vector<IndexName> names, std::vector<Var> unbound) {
  std::vector<std::pair<Var, Expr>> locals;
  for (size_t i = 0; i < names.size();) {
    if (uses_any(names[i].value, unbound)) {
      ++i;
      continue;
    }
    const IndexName name = names[i];
    names.erase(names.begin() + static_cast<std::ptrdiff_t>(i));
    const Polynomial value = Polynomial::of(name.value);
    if (value.is_constant() || (value.terms().size() == 1 && kind_of(value.as_atom()).empty()))
      continue;
    const Var var = make_index_var(name.name);
    const auto shorten = [&](const Expr& e) { return abbreviate(e, value, var); };
    stmt = rewrite(stmt, [&](const Stmt& node) { return map_own_exprs(node, shorten); });
    for (IndexName& other : names) other.value = shorten(other.value);
    locals.emplace_back(var, name.value);
  }
  const std::function<Stmt(const Stmt&)> enter_loops = [&](const Stmt& node) {
    const Var bound = index_bound_by(node);
    if (!bound) return map_children(node, enter_loops);
    const auto is_other = [&](const Var& var) { return var != bound; };
    return map_children(node, [&](const Stmt& body) {
      return name_indices(body, names, filter(unbound, is_other));
    });
  };
  stmt = enter_loops(stmt);
  for (size_t i = locals.size(); i-- > 0;)
    stmt = bind_late(stmt, locals[i].first, locals[i].second);
  return stmt;
}

/// Names for the parts of indices that are needed more than once.
std::vector<IndexName> names_of_parts(const Stmt& body) {
  std::map<Expr, int> counts;
  std::map<Expr, std::set<Expr>> dividends;
  walk(body, [&](const Stmt& stmt) {
    for (const Expr& own : own_exprs(stmt)) {
      walk(own, [&](const Expr& e) {
        if (kind_of(e).empty()) return;
        ++counts[e];
        if (kind_of(e.arg(0)).empty()) dividends[e.arg(0)].insert(e);
      });
    }
  });
  std::vector<IndexName> names;
  for (const auto& [e, count] : counts) {
    if (count > 1) names.push_back({std::string(kind_of(e)), e});
  }
  for (const auto& [e, users] : dividends) {
    if (users.size() > 1) names.push_back({"index", e});
  }
  return names;
}

/// Makes a local of each value that a store computes more than once, whichever way its choices go.
Stmt name_repeats(const Stmt& stmt) {
  const Store* store = stmt.as<Store>();
  if (store == nullptr) return stmt;
  std::map<Expr, int> counts;
  std::set<Expr> certain;
  const std::function<void(const Expr&, bool)> count = [&](const Expr& e, bool is_certain) {
    if (!e->has_data || e->args.empty()) return;
    const bool is_new = ++counts[e] == 1;
    if (!(is_certain && certain.insert(e).second) && !is_new) return;
    const bool is_lazy = e.op() == Op::Select ||
                         (e.type().is_bool() && e->args.size() == 2 && !is_comparison(e.op()));
    for (size_t i = 0; i < e->args.size(); ++i) count(e.arg(i), is_certain && (i == 0 || !is_lazy));
  };
  count(store->value, true);
  std::vector<std::pair<Var, Expr>> locals;
  std::map<Expr, Expr> done;
  const ExprRewriter shorten = [&](const Expr& e) {
    if (!counts.contains(e)) return e;
    if (const auto found = done.find(e); found != done.end()) return found->second;
    Expr result = map_args(e, shorten);
    if (counts[e] > 1 && certain.contains(e) && !(e->buffer && is_local(e->buffer))) {
      locals.emplace_back(
          make_value_var(e->buffer ? e->buffer->name + "_value" : "value", e.type()), result);
      result = locals.back().first;
    }
    return done[e] = result;
  };
  Stmt result = make_stmt(Store{store->buffer, store->indices, shorten(store->value)});
  for (size_t i = locals.size(); i-- > 0;)
    result = make_stmt(Let{locals[i].first, locals[i].second, result});
  return result;
}

/// A loop over a whole axis takes its name. One that a primitive made up is called after the axis
/// that it is part of.
std::string name_of_counter(const Var& counter, const std::vector<IndexName>& names) {
  const auto whole = std::ranges::find(names, counter, &IndexName::value);
  if (whole != names.end()) return whole->name;
  if (!counter->name.starts_with("ax") && counter->name.find("fused") == std::string::npos)
    return counter->name;
  // The axes of copies are called v0, v1 and so on, which says less than any other name.
  for (const bool takes_any : {false, true}) {
    for (const IndexName& each : names) {
      const std::optional<Polynomial> stride = stride_along(Polynomial::of(each.value), counter);
      if (stride && *stride != 0 && (takes_any || !each.name.starts_with('v')))
        return each.name + (*stride == 1 ? "_in" : "_out");
    }
  }
  return "part";
}

}  // namespace

Stmt name_values(const Stmt& body, const std::vector<IndexName>& names) {
  std::vector<Var> counters;
  walk(body, [&](const Stmt& stmt) {
    if (const Var bound = index_bound_by(stmt)) counters.push_back(bound);
  });
  // Small ones go first, since they may be parts of the others. Of equal ones, the source's name
  // wins.
  std::multimap<int, IndexName> by_size;
  for (const IndexName& each : concat(names, names_of_parts(body))) {
    if (is_bounded_index(each.value)) by_size.emplace(each.value->weight, each);
  }
  const std::vector<IndexName> all = map(by_size, [](const auto& entry) { return entry.second; });
  const auto name_counter = [&](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr) return stmt;
    For renamed = *loop;
    renamed.var = make_index_var(name_of_counter(loop->var, names));
    renamed.body = substitute(loop->body, {{loop->var, renamed.var}});
    return make_stmt(std::move(renamed));
  };
  return rewrite(rewrite(name_indices(body, all, counters), name_counter), name_repeats);
}

}  // namespace tw
