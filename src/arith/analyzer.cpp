#include "arith/analyzer.h"

#include <ranges>

namespace tw {
namespace {

bool compares_fitting_indices(const Expr& comparison, const Analyzer& context) {
  return std::ranges::all_of(comparison->args, [&](const Expr& side) {
    return is_index(side) && context.fits(Polynomial::of(side));
  });
}

}  // namespace

std::optional<Expr> slack_of(const Expr& comparison) {
  if (comparison.op() != Op::Lt && comparison.op() != Op::Le) return std::nullopt;
  if (!compares_fitting_indices(comparison, Analyzer())) return std::nullopt;
  return comparison.arg(1) - comparison.arg(0) - (comparison.op() == Op::Lt ? 1 : 0);
}

void Analyzer::bind(const Var& var, const Range& range) {
  if (!is_index(range.min) || !is_index(range.extent)) return;
  const Polynomial low = normalize(range.min);
  const Polynomial last = normalize(range.extent) - 1;
  assume_nonnegative(last);
  const Limits& limits = limits_[var] = {low, low + last};
  known_bounds_[var] = {bounds(limits.low).low, bounds(limits.high).high};
  memo_.clear();
}

void Analyzer::bind(const std::vector<Axis>& axes) {
  for (const Axis& axis : axes) bind(axis.var, axis.domain);
}

Analyzer Analyzer::keeping_unit_loops() const {
  Analyzer copy = *this;
  copy.keeps_unit_loops_ = true;
  return copy;
}

void Analyzer::assume(const Expr& condition) {
  if (condition.type() != kBool) return;
  const bool negated = condition.op() == Op::Not;
  const Expr& test = negated ? condition.arg(0) : condition;
  if (test.op() == (negated ? Op::Or : Op::And)) {
    for (const Expr& part : test->args) assume(negated ? ~part : part);
  } else if (negated && test.op() == Op::Not) {
    assume(test.arg(0));
  } else if (const std::optional<Expr> slack = slack_of(test)) {
    if (compares_fitting_indices(test, *this))
      assume_nonnegative(normalize(negated ? -1 - *slack : *slack));
  } else if (test.op() == (negated ? Op::Ne : Op::Eq)) {
    assume(test.arg(0).type() == kIndex
               ? le(test.arg(0), test.arg(1)) & le(test.arg(1), test.arg(0))
               : Expr(true));
  }
}

Analyzer Analyzer::assuming(const Expr& condition) const {
  Analyzer inner = *this;
  inner.assume(condition);
  return inner;
}

void Analyzer::assume_nonnegative(const Polynomial& p) {
  if (const Reach reach = reach_of(p); !reach.fits() || reach.bounds.low >= 0) return;
  const Polynomial fact = tighten(p);
  if (fact.is_constant()) return;
  memo_.clear();
  const Term& first = fact.terms()[0];
  const int64_t constant = fact.constant();
  const bool is_single = fact.terms().size() == 1;
  const auto narrow = [&](const Expr& atom, const Bounds& to) {
    known_bounds_[atom] = atom_bounds(atom).intersect(to);
  };
  if (is_single && first.atoms.size() == 1 && std::abs(first.coefficient) == 1) {
    narrow(first.atoms[0],
           first.coefficient > 0 ? Bounds{.low = -constant} : Bounds{.high = constant});
    return;
  }
  facts_.push_back(fact);
  const auto is_unsigned = [&](const Expr& atom) { return atom_bounds(atom).low >= 0; };
  if (is_single && first.coefficient > 0 && constant < 0 &&
      std::ranges::all_of(first.atoms, is_unsigned)) {
    for (const Expr& factor : first.atoms) narrow(factor, {.low = 1});
  }
}

bool Analyzer::has_symbolic_limits(const Expr& atom) const {
  if (atom->has_data) return false;
  if (atom.op() == Op::Var) return limits_.contains(atom);
  if (atom.op() == Op::Min || atom.op() == Op::Max) return true;
  return (atom.op() == Op::FloorDiv || atom.op() == Op::FloorMod) &&
         bounds(Polynomial::of(atom.arg(1))).low > 0;
}

bool Analyzer::nonnegative(const Polynomial& p, int depth) const {
  const Reach reach = reach_with_facts(p);
  if (reach.bounds.low >= 0) return true;
  if (!reach.fits() || reach.bounds.high < 0 || depth == 0) return false;
  // Eliminate the innermost atom, since its limits may cancel against the outer ones.
  for (const Term& term : std::views::reverse(p.terms())) {
    for (const Expr& atom : std::views::reverse(term.atoms)) {
      if (has_symbolic_limits(atom)) return nonnegative_without(atom, p, depth - 1);
    }
  }
  return false;
}

bool Analyzer::nonnegative_without(const Expr& atom, const Polynomial& p, int depth) const {
  const std::optional<Polynomial> factor = p.cofactor(atom);
  if (!factor) return false;
  const Bounds sign = bounds(*factor);
  if (sign.low < 0 && sign.high > 0) return false;
  const bool rises = sign.low >= 0;
  const Polynomial rest = p - *factor * Polynomial::of(atom);
  const auto holds_at = [&](const Polynomial& value) {
    return nonnegative(rest + *factor * value, depth);
  };
  if (atom.op() == Op::Var) return holds_at(rises ? limits_.at(atom).low : limits_.at(atom).high);
  const Polynomial a = Polynomial::of(atom.arg(0));
  const Polynomial b = Polynomial::of(atom.arg(1));
  if (atom.op() == Op::FloorMod) return holds_at(rises ? 0 : b - 1);
  if (atom.op() == Op::FloorDiv) {
    // Scale by the divisor: b * (a // b) lies in [a - b + 1, a], and p > -1 is enough.
    return nonnegative(rest * b + *factor * (rises ? a - b + 1 : a) + b - 1, depth);
  }
  const bool needs_both = rises == (atom.op() == Op::Min);
  return needs_both ? holds_at(a) && holds_at(b) : holds_at(a) || holds_at(b);
}

}  // namespace tw
