#include "schedule/infer/folds.h"

#include "ir/stage.h"
#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// Takes the accumulator out of an expression that combines it with other things.
class TermFinder {
 public:
  TermFinder(Reducer reducer, Expr accumulator)
      : reducer_(reducer),
        accumulator_(std::move(accumulator)),
        nothing_(identity(reducer, accumulator_.type())) {}

  /// Null unless `e` is the accumulator combined with the result.
  Expr term_of(const Expr& e) const {
    if (e == accumulator_) return nothing_;
    if (e.op() == Op::Select) return holds(e.arg(0)) ? term_of_contest(e) : term_of_choice(e);
    const Exprs holders = filter(e->args, [&](const Expr& arg) { return holds(arg); });
    const Expr inner = holders.size() == 1 ? term_of(holders[0]) : Expr();
    if (!inner) return {};
    const size_t side = index_of(e->args, holders[0]);
    const bool is_first = holders[0] == accumulator_;
    if (reducer_ == Reducer::Sum && e.op() == Op::Fma && side == 2)
      return is_first ? e.arg(0) * e.arg(1) : multiply_add(e.arg(0), e.arg(1), inner);
    if (reducer_ == Reducer::Sum && e.op() == Op::Sub && side == 0)
      return is_first ? -e.arg(1) : inner - e.arg(1);
    if (e.op() != operation(reducer_)) return {};
    return is_first ? e.arg(1 - side) : make_op(e.op(), {inner, e.arg(1 - side)});
  }

 private:
  bool holds(const Expr& e) const { return reads_any(e, {accumulator_}); }

  /// A product that is skipped has both factors zeroed, since 0 times an infinity is not 0.
  Expr guarded(const Expr& test, const Expr& term) const {
    if (reducer_ != Reducer::Sum || term.op() != Op::Mul) return select(test, term, nothing_);
    return select(test, term.arg(0), nothing_) * select(test, term.arg(1), nothing_);
  }

  Expr term_of_choice(const Expr& e) const {
    const Expr first = term_of(e.arg(1));
    const Expr second = term_of(e.arg(2));
    if (!first || !second) return {};
    if (e.arg(2) == accumulator_) return guarded(e.arg(0), first);
    return e.arg(1) == accumulator_ ? guarded(~e.arg(0), second) : select(e.arg(0), first, second);
  }

  /// `if x > best: best = x`, perhaps under further tests.
  Expr term_of_contest(const Expr& e) const {
    const Expr x = newcomer_of(e, accumulator_);
    if (!x || (reducer_ != Reducer::Max && reducer_ != Reducer::Min)) return {};
    const bool takes = e.arg(1) == x;
    const Expr& test = e.arg(0);
    const Exprs tests = takes ? tests_of(test) : Exprs{test};
    const Exprs own = filter(tests, [&](const Expr& each) { return holds(each); });
    if (own.size() != 1 || (own[0].op() != Op::Lt && own[0].op() != Op::Le)) return {};
    // A later test may be safe only because the comparison holds.
    for (const Expr& load : loads_in(conjunction(slice(tests, index_of(tests, own[0]) + 1)))) {
      if (!std::ranges::all_of(load->args, is_index)) return {};
    }
    const bool is_greater = (reducer_ == Reducer::Max) == takes;
    if (own[0]->args != (is_greater ? Exprs{accumulator_, x} : Exprs{x, accumulator_})) return {};
    const Expr others = all_in_turn(filter(tests, [&](const Expr& each) { return !holds(each); }));
    if (!x.type().is_float()) return select(others, x, nothing_);
    return takes ? select(others, select(eq(x, x), x, nothing_), nothing_) : Expr();
  }

  Reducer reducer_;
  Expr accumulator_;
  Expr nothing_;
};

}  // namespace

Expr as_fold(const Expr& next, const Expr& accumulator) {
  using enum Reducer;
  const DType type = accumulator.type();
  for (const Reducer reducer : {Sum, Product, Min, Max, And, Or}) {
    if (!accepts(info(operation(reducer)).domain, type)) continue;
    const Expr term = TermFinder(reducer, accumulator).term_of(next);
    if (!term) continue;
    // A product that was rounded before it was added stays so.
    const bool is_as_written = next.op() == operation(reducer) && contains(next->args, accumulator);
    return is_as_written ? next : combine(reducer, accumulator, term);
  }
  return {};
}

Expr newcomer_of(const Expr& next, const Expr& accumulator) {
  const Op op = next.op();
  if (op != Op::Select && op != Op::Min && op != Op::Max) return {};
  Exprs arms = slice(next->args, op == Op::Select ? 1 : 0);
  return std::erase(arms, accumulator) == 1 && !reads_any(arms[0], {accumulator}) ? arms[0]
                                                                                  : Expr();
}

bool ignores_nan(const Expr& next, const Expr& accumulator) {
  const auto with_nan = [&](const Expr& e) {
    return is_comparison(e.op()) && contains(e->args, accumulator) ? Expr(e.op() == Op::Ne) : e;
  };
  return rewrite(next, with_nan) == accumulator;
}

}  // namespace tw
