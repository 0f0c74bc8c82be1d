#include "arith/analyzer.h"

#include <ranges>

namespace tw {
namespace {

/// `k` such that `p - k * fact` has lost the last term of `fact`, or 0.
int64_t multiple_of(const Polynomial& fact, const Polynomial& p) {
  const Term& last = fact.terms().back();
  const auto match = std::ranges::find(p.terms(), last.atoms, &Term::atoms);
  if (match == p.terms().end() || match->coefficient == INT64_MIN) return 0;
  return match->coefficient % last.coefficient == 0 ? match->coefficient / last.coefficient : 0;
}

Bounds quotient_bounds(const Bounds& a, const Bounds& b) {
  Bounds result;
  if (b.low < 0) return result;
  const int64_t least = std::max<int64_t>(b.low, 1);
  const int64_t most = std::max<int64_t>(b.high, 1);
  if (a.has_low()) result.low = floor_div(a.low, a.low < 0 ? least : most);
  if (a.has_high()) result.high = floor_div(a.high, a.high < 0 ? most : least);
  // Division by zero gives zero.
  return b.low > 0 ? result
                   : Bounds{std::min<int64_t>(result.low, 0), std::max<int64_t>(result.high, 0)};
}

}  // namespace

std::optional<Expr> slack_of(const Expr& comparison) {
  if (comparison.op() != Op::Lt && comparison.op() != Op::Le) return std::nullopt;
  if (!is_index(comparison.arg(0)) || !is_index(comparison.arg(1))) return std::nullopt;
  return comparison.arg(1) - comparison.arg(0) - (comparison.op() == Op::Lt ? 1 : 0);
}

void Analyzer::bind(const Var& var, const Range& range) {
  if (!is_index(range.min) || !is_index(range.extent)) return;
  const Polynomial low = normalize(range.min);
  const Polynomial last = normalize(range.extent) - 1;
  assume_nonnegative(last);
  const Limits& limits = limits_[var] = {low, low + last};
  known_bounds_[var] = {bounds(limits.low).low, bounds(limits.high).high};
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
  if (plain_bounds(p).low >= 0) return;
  const Polynomial fact = tighten(p);
  if (fact.is_constant()) return;
  const Term& first = fact.terms()[0];
  const int64_t constant = fact.constant();
  const bool is_single = fact.terms().size() == 1 && constant != INT64_MIN;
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

Bounds Analyzer::bounds(const Polynomial& p) const {
  Bounds result = plain_bounds(p);
  for (const Polynomial& fact : facts_) {
    const int64_t times = multiple_of(fact, p);
    if (times == 0) continue;
    const Bounds rest = plain_bounds(p - fact * times);
    result = result.intersect(times > 0 ? Bounds{.low = rest.low} : Bounds{.high = rest.high});
  }
  return result;
}

Bounds Analyzer::plain_bounds(const Polynomial& p) const {
  Bounds sum = Bounds::exactly(p.constant());
  for (const Term& term : p.terms()) {
    Bounds part = Bounds::exactly(term.coefficient);
    for (const Expr& atom : term.atoms) part = part * atom_bounds(atom);
    sum = sum + part;
  }
  return sum;
}

Bounds Analyzer::atom_bounds(const Expr& atom) const {
  const auto known = known_bounds_.find(atom);
  const Bounds derived = derived_bounds(atom);
  return known == known_bounds_.end() ? derived : derived.intersect(known->second);
}

Bounds Analyzer::derived_bounds(const Expr& atom) const {
  if (atom->has_data) return {};
  if (atom->args.empty()) return atom->role == VarRole::Index ? Bounds{} : Bounds{.low = 0};
  const size_t count = atom->args.size();
  if (count < 2) return {};
  const Bounds a = bounds(Polynomial::of(atom.arg(count - 2)));
  const Bounds b = bounds(Polynomial::of(atom.arg(count - 1)));
  switch (atom.op()) {
    case Op::FloorDiv: return quotient_bounds(a, b);
    case Op::FloorMod:
      if (b.low > 0) return {0, b.has_high() ? b.high - 1 : b.high};
      return a.low >= 0 && b.low >= 0 ? Bounds{0, a.high} : Bounds{};
    case Op::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::Select: return {std::min(a.low, b.low), std::max(a.high, b.high)};
    default: return {};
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
  const Bounds range = bounds(p);
  if (range.low >= 0) return true;
  if (range.high < 0 || depth == 0) return false;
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
