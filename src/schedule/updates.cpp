#include "schedule/updates.h"

#include <utility>

#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Each use of a local repeats its formula, and every later pass walks all the copies.
constexpr int kMaxFormulaWeight = 1500;

Expr lazy_and(const Expr& first, const Expr& second) {
  return all_in_turn(concat(tests_of(first), tests_of(second)));
}

class Executor {
 public:
  explicit Executor(std::vector<Buffer> written) : written_(std::move(written)) {}

  bool run(const Stmt& stmt, Updates& state) {
    if (!stmt) return true;
    if (const Store* store = stmt.as<Store>()) {
      const Expr element = locate(store->buffer[store->indices], state);
      const Expr value = read(store->value, state);
      slot(state, element) = {element, value};
    } else if (const Let* let = stmt.as<Let>()) {
      locals_[let->var] = read(let->value, state);
      return is_small_ && run(let->body, state);
    } else if (const If* branch = stmt.as<If>()) {
      const Expr test = read(branch->condition, state);
      Updates taken = state;
      if (!run_under(test, branch->then_case, taken) || !run_under(~test, branch->else_case, state))
        return false;
      join(test, taken, state);
    } else if (const Seq* seq = stmt.as<Seq>()) {
      return std::ranges::all_of(seq->stmts, [&](const Stmt& part) { return run(part, state); });
    } else {
      return false;
    }
    return is_small_;
  }

  /// The distinct elements of written buffers that were loaded or stored.
  const Exprs& accessed() const { return accessed_; }

 private:
  bool run_under(const Expr& test, const Stmt& stmt, Updates& state) {
    const Exprs outer = std::exchange(holding_, concat(holding_, tests_of(test)));
    const bool is_straight = run(stmt, state);
    holding_ = outer;
    return is_straight;
  }

  static Update& slot(Updates& state, const Expr& element) {
    const auto found = std::ranges::find(state, element, &Update::element);
    return found != state.end() ? *found : state.emplace_back(Update{element, element, false});
  }

  Expr locate(const Expr& load, const Updates& state) {
    Expr element = map_args(load, [&](const Expr& index) { return read(index, state); });
    if (contains(written_, element->buffer)) push_unique(accessed_, element);
    return element;
  }

  Expr read(const Expr& e, const Updates& state) {
    if (!e->has_data) return e;
    if (const auto local = locals_.find(e); local != locals_.end()) return local->second;
    if (!e->buffer) return checked(map_args(e, [&](const Expr& arg) { return read(arg, state); }));
    Expr element = locate(e, state);
    const auto found = std::ranges::find(state, element, &Update::element);
    if (found == state.end()) return element;
    const auto holds = [&](const Expr& test) { return contains(holding_, test); };
    return std::ranges::all_of(tests_of(found->guard), holds) ? found->value : found->next();
  }

  /// Stands in for a formula that is too large, so that nothing more is spent on it.
  Expr checked(const Expr& e) {
    is_small_ &= e->weight <= kMaxFormulaWeight;
    return is_small_ ? e : make_value_var("large", e.type());
  }

  void join(const Expr& test, Updates taken, Updates& state) {
    for (const Update& each : taken) slot(state, each.element);
    for (Update& other : state) {
      const Update own = slot(taken, other.element);
      if (is_false(other.guard)) {
        other = {own.element, own.value, checked(lazy_and(test, own.guard))};
      } else if (is_false(own.guard)) {
        other.guard = checked(lazy_and(~test, other.guard));
      } else if (own.guard != other.guard || own.value != other.value) {
        other = {own.element, checked(select(test, own.value, other.value)),
                 checked(select(test, own.guard, other.guard))};
      }
    }
  }

  std::vector<Buffer> written_;
  VarMap locals_;
  Exprs accessed_;
  /// The tests of the branches around the statement that is being run.
  Exprs holding_;
  bool is_small_ = true;
};

bool are_apart(const Expr& a, const Expr& b, const Analyzer& context) {
  if (a->buffer != b->buffer) return true;
  for (size_t dim = 0; dim < a->args.size(); ++dim) {
    const Expr distance = a.arg(dim) - b.arg(dim);
    if (is_index(distance) && (context.prove(lt(0, distance)) || context.prove(lt(distance, 0))))
      return true;
  }
  return false;
}

}  // namespace

Exprs tests_of(const Expr& guard) {
  const bool is_lazy = guard.op() == Op::Select && is_false(guard.arg(2));
  if (is_lazy || guard.op() == Op::And)
    return concat(tests_of(guard.arg(0)), tests_of(guard.arg(1)));
  return is_true(guard) ? Exprs() : Exprs{guard};
}

Expr all_in_turn(const Exprs& tests) {
  Expr all = true;
  for (size_t at = 0; at < tests.size(); ++at) {
    if (index_of(tests, tests[at]) < at) continue;
    const Exprs made = sure_loads(all);
    const auto is_made = [&](const Expr& load) { return contains(made, load); };
    all = std::ranges::all_of(loads_in(tests[at]), is_made) ? all & tests[at]
                                                            : select(all, tests[at], false);
  }
  return all;
}

std::optional<Updates> updates_of(const Stmt& stmt, const Analyzer& context) {
  const std::vector<Buffer> own = buffers_allocated(stmt);
  const std::vector<Buffer> written = buffers_written(stmt);
  Executor executor(concat(own, written));
  Updates state;
  if (!executor.run(stmt, state)) return std::nullopt;
  const auto loads_from = [](const Expr& e, const std::vector<Buffer>& buffers) {
    return std::ranges::any_of(loads_in(e),
                               [&](const Expr& load) { return contains(buffers, load->buffer); });
  };
  for (const Update& update : state) {
    const auto may_meet = [&](const Expr& other) {
      return other != update.element && !are_apart(other, update.element, context);
    };
    const auto moves = [&](const Expr& index) { return loads_from(index, concat(own, written)); };
    if (std::ranges::any_of(executor.accessed(), may_meet) ||
        std::ranges::any_of(update.element->args, moves))
      return std::nullopt;
  }
  std::erase_if(state, [&](const Update& each) { return contains(own, each.element->buffer); });
  const auto reads_unwritten = [&](const Update& each) { return loads_from(each.next(), own); };
  return std::ranges::any_of(state, reads_unwritten) ? std::nullopt : std::optional(state);
}

Exprs elements_of(const Updates& updates) { return map(updates, std::mem_fn(&Update::element)); }

bool reads_any(const Expr& e, const Exprs& elements) {
  return std::ranges::any_of(loads_in(e),
                             [&](const Expr& load) { return contains(elements, load); });
}

Expr replace_parts(const Expr& e, const std::map<Expr, Expr>& values) {
  if (const auto found = values.find(e); found != values.end()) return found->second;
  return map_args(e, [&](const Expr& arg) { return replace_parts(arg, values); });
}

Stmt store_update(const Update& update) {
  const Expr& element = update.element;
  return make_stmt(
      If{update.guard, make_stmt(Store{element->buffer, element->args, update.value})});
}

Stmt store_together(const Exprs& elements, const Exprs& values) {
  bool needs_locals = false;
  for (size_t i = 0; i < values.size(); ++i)
    needs_locals |= reads_any(values[i], slice(elements, 0, i));
  Exprs stored = values;
  std::vector<Stmt> stores;
  for (size_t i = 0; i < elements.size(); ++i) {
    const Buffer& buffer = elements[i]->buffer;
    if (needs_locals) stored[i] = make_value_var("v_" + buffer->name, buffer->type);
    stores.push_back(make_stmt(Store{buffer, elements[i]->args, stored[i]}));
  }
  Stmt body = make_seq(stores);
  for (size_t i = elements.size(); needs_locals && i-- > 0;)
    body = make_stmt(Let{stored[i], values[i], body});
  return body;
}

}  // namespace tw
