#include "schedule/combiner.h"

#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

using CellValues = std::map<Expr, Expr>;

/// Replaces whole subexpressions, outermost first.
Expr replace_parts(const Expr& e, const CellValues& values) {
  if (const auto found = values.find(e); found != values.end()) return found->second;
  return map_args(e, [&](const Expr& arg) { return replace_parts(arg, values); });
}

/// Runs straight-line code on symbols. `state` maps elements and locals to their values.
bool execute(const Stmt& stmt, CellValues& state) {
  if (!stmt) return true;
  if (const Store* store = stmt.as<Store>()) {
    const Expr value = replace_parts(store->value, state);
    const Exprs indices =
        map(store->indices, [&](const Expr& e) { return replace_parts(e, state); });
    const auto slot = state.find(store->buffer[indices]);
    if (slot != state.end()) slot->second = value;
    return slot != state.end();
  }
  if (const Let* let = stmt.as<Let>()) {
    const Expr value = replace_parts(let->value, state);
    state[let->var] = value;
    return execute(let->body, state);
  }
  if (const If* branch = stmt.as<If>()) {
    const Expr test = replace_parts(branch->condition, state);
    CellValues taken = state;
    if (!execute(branch->then_case, taken) || !execute(branch->else_case, state)) return false;
    for (auto& [key, value] : state) {
      if (taken.contains(key)) value = select(test, taken.at(key), value);
    }
    return true;
  }
  const Seq* seq = stmt.as<Seq>();
  return seq != nullptr &&
         std::ranges::all_of(seq->stmts, [&](const Stmt& part) { return execute(part, state); });
}

bool reads_any(const Expr& e, const Exprs& elements) {
  return std::ranges::any_of(loads_in(e),
                             [&](const Expr& load) { return contains(elements, load); });
}

std::optional<Reduction> match_plain(const Accumulator& each, const Exprs& elements) {
  const auto store = [&](const Expr& value) {
    return make_stmt(Store{each.element->buffer, each.element->args, value});
  };
  const std::optional<Stage> stage =
      match_stage({.init = store(each.init), .body = store(each.update)});
  return stage && !reads_any(stage->term(), elements) ? stage->reduction : std::nullopt;
}

/// What a choice between the accumulator and something else may put in its place.
Expr rival_of(const Accumulator& each) {
  const Op op = each.update.op();
  if (op != Op::Select && op != Op::Min && op != Op::Max) return {};
  Exprs arms = slice(each.update->args, op == Op::Select ? 1 : 0);
  return std::erase(arms, each.element) == 1 ? arms[0] : Expr();
}

/// Whether `e` only compares the pairs (a, b) and (c, d) of `vars` and chooses among them, so that
/// its value on one example of each ordering tells all about it.
bool only_compares(const Expr& e, const std::vector<Var>& vars) {
  if (e.op() == Op::Var) return contains(vars, e);
  if (is_comparison(e.op()) || e.op() == Op::Min || e.op() == Op::Max) {
    const size_t left = index_of(vars, e.arg(0));
    return left < vars.size() && e.arg(1) == vars[left ^ 1];
  }
  const bool is_logic =
      e.type().is_bool() && (e.op() == Op::And || e.op() == Op::Or || e.op() == Op::Not);
  return (is_logic || e.op() == Op::Select) &&
         std::ranges::all_of(e->args, [&](const Expr& arg) { return only_compares(arg, vars); });
}

/// The index whose cast the accumulator records, if every index in use fits the narrower type.
Expr uncast_index(const Expr& recorded) {
  constexpr int kIndexBits = 32;
  const bool fits = recorded.type().is_signed() && recorded.type().bits >= kIndexBits;
  return recorded.op() == Op::Cast && fits && is_index(recorded.arg(0)) ? recorded.arg(0)
                                                                        : recorded;
}

/// The update, with any comparison of the two indices made in the accumulator's own type.
Expr narrowed_update(const Accumulator& index) {
  const Expr rival = rival_of(index);
  const CellValues narrow = {{cast(kIndex, index.element), index.element},
                             {uncast_index(rival), rival}};
  return rewrite(index.update, [&](const Expr& e) {
    const bool is_pair = is_comparison(e.op()) && e.arg(0).type() == kIndex &&
                         narrow.contains(e.arg(0)) && narrow.contains(e.arg(1));
    return is_pair ? with_args(e, {narrow.at(e.arg(0)), narrow.at(e.arg(1))}) : e;
  });
}

struct Contest {
  bool larger_wins = false;
  /// On equal values, whether a newcomer with a lower, or with a higher, index wins.
  bool lower_takes_tie = false;
  bool higher_takes_tie = false;
};

/// Recognises every spelling of argmax and argmin by its truth table.
std::optional<Contest> match_contest(const Accumulator& index, const Accumulator& value) {
  const Exprs parts = {value.element, rival_of(value), index.element, rival_of(index)};
  if (!parts[1] || !parts[3] || parts[1] == parts[3] || value.element.type().is_bool() ||
      index.element.type().is_bool() || reads_any(parts[1], {parts[0], parts[2]}) ||
      reads_any(parts[3], {parts[0], parts[2]})) {
    return std::nullopt;
  }
  const Exprs vars =
      map(parts, [](const Expr& part) { return make_value_var("part", part.type()); });
  const Expr next_value = replace_parts(value.update, zip_vars(parts, vars));
  const Expr next_index = replace_parts(narrowed_update(index), zip_vars(parts, vars));
  if (!only_compares(next_value, vars) || !only_compares(next_index, vars)) return std::nullopt;
  // The accumulators hold (1, 1).
  const auto outcome = [&](const Expr& next, int rival_value, int rival_index) {
    const std::vector<int> numbers = {1, rival_value, 1, rival_index};
    VarMap example;
    for (size_t i = 0; i < vars.size(); ++i)
      example[vars[i]] = make_const(vars[i].type(), numbers[i]);
    return static_cast<int>(substitute(next, example)->scalar().real());
  };
  const bool larger_wins = outcome(next_value, 2, 1) == 2;
  for (const int rival_value : {0, 2}) {
    const bool wins = (rival_value == 2) == larger_wins;
    for (const int rival_index : {0, 1, 2}) {
      if (outcome(next_value, rival_value, rival_index) != (wins ? rival_value : 1) ||
          outcome(next_index, rival_value, rival_index) != (wins ? rival_index : 1)) {
        return std::nullopt;
      }
    }
  }
  return Contest{larger_wins, outcome(next_index, 1, 0) == 0, outcome(next_index, 1, 2) == 2};
}

/// Whether the recorded index grows with every step, from above its initial value.
bool counts_steps(const Site& site, const Accumulator& index, const Expr& position) {
  const Expr rival = uncast_index(rival_of(index));
  return is_index(rival) && index.init.as_int().value_or(1) <= 0 &&
         site.context().prove_equal(substitute(rival, site.block().bindings()), position);
}

/// Partial results are merged out of order, so a tie that went by order now goes by a key.
Combiner contest_combiner(const Site& site, Combiner combiner, size_t index_at,
                          const Contest& contest, const Expr& position) {
  std::vector<Accumulator>& all = combiner.accumulators;
  const Accumulator index = all[index_at];
  const size_t value_at = 1 - index_at;
  size_t key_at = index_at;
  if (contest.lower_takes_tie == contest.higher_takes_tie && !counts_steps(site, index, position)) {
    const Buffer& like = index.element->buffer;
    combiner.extra = Buffer(like->name + "_position", kIndex, like->shape, like->scope);
    const Expr element = combiner.extra[index.element->args];
    const bool keeps_first = index.update.arg(1) == index.element;
    const Expr update = select(index.update.arg(0), keeps_first ? element : position,
                               keeps_first ? position : element);
    key_at = all.size();
    all.push_back({element, -1, update, -1});
  }
  combiner.merge = [=](const Exprs& parts) {
    const Expr& held = all[value_at].element;
    const Expr& key = all[key_at].element;
    const Expr wins =
        (contest.larger_wins ? lt(held, parts[value_at]) : lt(parts[value_at], held)) |
        (eq(held, parts[value_at]) &
         (contest.higher_takes_tie ? lt(key, parts[key_at]) : lt(parts[key_at], key)));
    Exprs merged;
    for (size_t i = 0; i < all.size(); ++i)
      merged.push_back(select(wins, parts[i], all[i].element));
    return merged;
  };
  return combiner;
}

}  // namespace

Combiner match_combiner(const Site& site, const Expr& position) {
  const Block& block = site.block();
  if (!block.init) site.refuse("block '{}' is not a reduction: it has no init.", block.name);
  const Exprs elements = site.outputs();
  CellValues start = zip_vars(elements, elements);
  CellValues next = start;
  const bool is_straight = execute(block.init, start) && execute(block.body, next);
  Combiner combiner;
  std::vector<Accumulator>& all = combiner.accumulators;
  for (const Expr& element : is_straight ? elements : Exprs()) {
    const Expr init = substitute(start.at(element), first_point(block.axes_of(AxisKind::Reduce)));
    all.push_back({element, init, next.at(element), init});
  }
  if (!all.empty() && std::ranges::all_of(all, [&](const Accumulator& each) {
        return match_plain(each, elements).has_value();
      })) {
    for (Accumulator& each : all) {
      each.plain = match_plain(each, elements);
      // Repeating the init is harmless unless it is summed or multiplied.
      if (each.plain->reducer == Reducer::Sum || each.plain->reducer == Reducer::Product) {
        each.partial_init = identity(each.plain->reducer, each.init.type());
      }
    }
    combiner.merge = [all](const Exprs& parts) {
      auto part = parts.begin();
      return map(all, [&](const Accumulator& each) {
        return combine(each.plain->reducer, each.element, *part++);
      });
    };
    return combiner;
  }
  for (size_t index_at = 0; all.size() == 2 && index_at < 2; ++index_at) {
    if (all[index_at].update.op() != Op::Select) continue;
    if (const std::optional<Contest> contest = match_contest(all[index_at], all[1 - index_at])) {
      return contest_combiner(site, combiner, index_at, *contest, position);
    }
  }
  site.refuse(
      "block '{}' must combine its accumulator with one term by a sum, product, minimum, "
      "maximum, and, or, argmax or argmin.",
      block.name);
}

Expr masked_update(const Reduction& reduction, const Expr& accumulator, const Expr& active) {
  const Expr& term = reduction.term;
  const Expr neutral = identity(reduction.reducer, term.type());
  if (reduction.fused) {
    return multiply_add(select(active, term.arg(0), neutral), select(active, term.arg(1), neutral),
                        accumulator);
  }
  const Var slot = make_value_var("term", term.type());
  return substitute(combine(reduction.reducer, accumulator, slot),
                    {{slot, select(active, term, neutral)}});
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
