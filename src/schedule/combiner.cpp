#include "schedule/combiner.h"

#include "ir/traverse.h"
#include "ir/usage.h"
#include "schedule/infer/folds.h"

namespace tw {
namespace {

/// None unless the init and the body are straight-line code.
std::vector<Accumulator> accumulators_of(const Site& site) {
  const Block& block = site.block();
  const Exprs elements = site.outputs();
  const std::optional<Updates> start = updates_of(block.init, {});
  const std::optional<Updates> step = updates_of(block.body, {});
  const auto after = [](const Updates& updates, const Expr& element) {
    const auto found = std::ranges::find(updates, element, &Update::element);
    return found == updates.end() ? element : found->next();
  };
  return map(start && step ? elements : Exprs(), [&](const Expr& element) {
    const Expr init =
        substitute(after(*start, element), first_point(block.axes_of(AxisKind::Reduce)));
    return Accumulator{element, init, after(*step, element), init};
  });
}

std::optional<Reduction> match_plain(const Accumulator& own, const std::vector<Accumulator>& all) {
  const auto store = [&](const Expr& value) { return store_update({own.element, value}); };
  const std::optional<Stage> stage =
      match_stage({.init = store(own.init), .body = store(own.update)});
  const auto is_tied = [&](const Accumulator& other) {
    return &other != &own &&
           (reads_any(own.update, {other.element}) || reads_any(other.update, {own.element}));
  };
  return stage && std::ranges::none_of(all, is_tied) ? stage->reduction : std::nullopt;
}

Expr rival_of(const Accumulator& each) { return newcomer_of(each.update, each.element); }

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
  const std::map<Expr, Expr> narrow = {{cast(kIndex, index.element), index.element},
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

/// Where the two accumulators of a contest are in the list.
struct Places {
  size_t index = 0;
  size_t value = 0;
};

/// Partial results are merged out of order, so a tie that went by order now goes by a key.
Combiner contest_combiner(const Site& site, Combiner combiner, Places places,
                          const Contest& contest, const Expr& position) {
  std::vector<Accumulator>& all = combiner.accumulators;
  const Accumulator index = all[places.index];
  const size_t value_at = places.value;
  size_t key_at = places.index;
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
  combiner.merge = [=, merge_plain = combiner.merge](const Exprs& parts) {
    const Expr& held = all[value_at].element;
    const Expr& key = all[key_at].element;
    const Expr wins =
        (contest.larger_wins ? lt(held, parts[value_at]) : lt(parts[value_at], held)) |
        (eq(held, parts[value_at]) &
         (contest.higher_takes_tie ? lt(key, parts[key_at]) : lt(parts[key_at], key)));
    Exprs merged = merge_plain(parts);
    merged.resize(all.size());
    for (const size_t at : {places.index, value_at, key_at})
      merged[at] = select(wins, parts[at], all[at].element);
    return merged;
  };
  return combiner;
}

}  // namespace

Combiner match_combiner(const Site& site, const Expr& position) {
  const Block& block = site.block();
  if (!block.init) site.refuse("block '{}' is not a reduction: it has no init.", block.name);
  Combiner combiner{accumulators_of(site)};
  std::vector<Accumulator>& all = combiner.accumulators;
  std::vector<size_t> others;
  for (size_t i = 0; i < all.size(); ++i) {
    all[i].plain = match_plain(all[i], all);
    if (!all[i].plain) {
      others.push_back(i);
    } else if (all[i].plain->reducer == Reducer::Sum || all[i].plain->reducer == Reducer::Product) {
      // Repeating any other init is harmless.
      all[i].partial_init = identity(all[i].plain->reducer, all[i].init.type());
    }
  }
  combiner.merge = [all](const Exprs& parts) {
    auto part = parts.begin();
    return map(all, [&](const Accumulator& each) {
      const Expr& own = *part++;
      return each.plain ? combine(each.plain->reducer, each.element, own) : own;
    });
  };
  if (!all.empty() && others.empty()) return combiner;
  for (size_t at = 0; others.size() == 2 && at < 2; ++at) {
    const Places places{others[at], others[1 - at]};
    if (all[places.index].update.op() != Op::Select) continue;
    if (const std::optional<Contest> contest = match_contest(all[places.index], all[places.value]))
      return contest_combiner(site, combiner, places, *contest, position);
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

}  // namespace tw
