// The rewriting half of Analyzer.

#include <numeric>

#include "arith/analyzer.h"
#include "ir/traverse.h"

namespace tw {
namespace {

Polynomial atom_of(Op op, const Polynomial& a, const Polynomial& b) {
  return Polynomial::of(make_op(op, {a.to_expr(), b.to_expr()}));
}

template <class Result>
Result remembered(std::map<Expr, Result>& results, const Expr& e, const auto& work_out) {
  const auto found = results.find(e);
  return found != results.end() ? found->second : results.emplace(e, work_out()).first->second;
}

int count_divisions(const Polynomial& p) {
  int count = 0;
  for (const Term& term : p.terms()) {
    for (const Expr& atom : term.atoms) {
      walk(atom, [&](const Expr& e) {
        count += e.op() == Op::FloorDiv || e.op() == Op::FloorMod ? 1 : 0;
      });
    }
  }
  return count;
}

/// The greatest common divisor of the coefficients.
int64_t content_of(const Polynomial& p) {
  int64_t content = p.constant();
  for (const Term& term : p.terms()) content = std::gcd(content, term.coefficient);
  return content;
}

/// The term of `p` that is a quotient, times `sign`.
Expr lone_quotient(const Polynomial& p, int64_t sign) {
  for (const Term& term : p.terms()) {
    const Expr& atom = term.atoms[0];
    if (term.coefficient == sign && term.atoms.size() == 1 && atom.op() == Op::FloorDiv &&
        is_index(atom)) {
      return atom;
    }
  }
  return {};
}

}  // namespace

/// high * base + low, with low in [0, base).
struct Analyzer::Digits {
  int64_t base;
  Polynomial high;
  Polynomial low;
};

/// Finds the largest base that divides `multiple`, or any base if that is zero.
std::optional<Analyzer::Digits> Analyzer::split_digits(const Polynomial& p,
                                                       int64_t multiple) const {
  std::vector<int64_t> sizes;
  for (const Term& term : p.terms()) sizes.push_back(std::abs(term.coefficient));
  std::ranges::sort(sizes, std::greater<>());
  int64_t base = multiple;
  for (const int64_t size : sizes) {
    base = std::gcd(base, size);
    if (base == 1) break;
    const Polynomial high = p.quotient(base);
    const Polynomial low = p - high * base;
    const Bounds range = bounds(low);
    const int64_t carry = floor_div(range.low, base);
    if (range.is_finite() && carry == floor_div(range.high, base)) {
      return Digits{base, high + carry, low - Polynomial(carry) * base};
    }
  }
  return std::nullopt;
}

bool Analyzer::can_divide(const Polynomial& p, const Polynomial& divisor) const {
  const Reach by = reach_with_facts(divisor);
  return by.fits() && by.bounds.low > 0 && fits(p);
}

Polynomial Analyzer::divide(const Polynomial& p, const Polynomial& divisor) const {
  if (!can_divide(p, divisor)) return atom_of(Op::FloorDiv, p, divisor);
  Polynomial whole = p.quotient(divisor);
  Polynomial rest = p - whole * divisor;
  if (rest.terms().size() > p.terms().size() || (!divisor.is_constant() && !fits(rest))) {
    whole = 0;
    rest = p;
  }
  if (prove_nonnegative(rest) && prove_nonnegative(divisor - rest - 1)) return whole;
  if (divisor.is_constant()) {
    const int64_t by = divisor.constant();
    const Bounds range = bounds(rest);
    if (range.is_finite() && floor_div(range.low, by) == floor_div(range.high, by)) {
      return whole + floor_div(range.low, by);
    }
    if (const std::optional<Digits> digits = split_digits(rest, by)) {
      return whole + divide(digits->high, by / digits->base);
    }
  }
  // Constants are divided out first, so that a // (8 * n) and a // 8 % n have the same digits.
  if (const int64_t content = content_of(divisor); content > 1 && !divisor.is_constant())
    return whole + divide(divide(rest, content), divisor.quotient(content));
  // (a // b + c) // d is (a + c * b) // (b * d).
  const Expr inner = rest.without_constant().as_atom();
  if (inner && inner.op() == Op::FloorDiv && (divisor.is_constant() || !inner.arg(1).as_int())) {
    const Polynomial first = Polynomial::of(inner.arg(1));
    const Bounds size = bounds(first);
    const Polynomial dividend = Polynomial::of(inner.arg(0)) + first * rest.constant();
    if (size.low > 0 && (size * bounds(divisor)).low < INT32_MAX &&
        can_divide(dividend, first * divisor))
      return whole + divide(dividend, first * divisor);
  }
  // a % (b * d) // d is a // d % b, the form in which the digits of a fused index add up again.
  if (const Polynomial above = rest.as_atom() ? whole_multiple(inner, divisor) : 0; above != 0)
    return whole + remainder(divide(Polynomial::of(inner.arg(0)), divisor), above);
  return whole + atom_of(Op::FloorDiv, rest, divisor);
}

/// `b` if the atom is a remainder by `b * divisor` for a positive `b`, and otherwise 0.
Polynomial Analyzer::whole_multiple(const Expr& atom, const Polynomial& divisor) const {
  if (!atom || atom.op() != Op::FloorMod || atom->has_data) return 0;
  const Polynomial modulus = Polynomial::of(atom.arg(1));
  const Polynomial times = modulus.quotient(divisor);
  const bool is_exact = times * divisor == modulus && bounds(times).low > 0;
  return is_exact && can_divide(Polynomial::of(atom.arg(0)), modulus) ? times : 0;
}

Polynomial Analyzer::remainder(const Polynomial& p, const Polynomial& divisor) const {
  if (!can_divide(p, divisor)) return atom_of(Op::FloorMod, p, divisor);
  Polynomial rest = p - p.quotient(divisor) * divisor;
  if (rest.terms().size() > p.terms().size() || (!divisor.is_constant() && !fits(rest))) rest = p;
  const Polynomial whole = divide(rest, divisor);
  if (whole.is_constant()) return rest - whole * divisor;
  if (divisor.is_constant()) {
    const int64_t by = divisor.constant();
    if (const std::optional<Digits> digits = split_digits(rest, by)) {
      return remainder(digits->high, by / digits->base) * digits->base + digits->low;
    }
  }
  if (const Expr inner = rest.as_atom(); whole_multiple(inner, divisor) != 0)
    return remainder(Polynomial::of(inner.arg(0)), divisor);
  return atom_of(Op::FloorMod, rest, divisor);
}

/// Writes `a % b` as `a - a // b * b` wherever that cancels a quotient.
Polynomial Analyzer::merge_remainders(Polynomial p) const {
  if (p.terms().size() < 2) return p;
  for (const Term& term : p.terms()) {
    for (const Expr& atom : term.atoms) {
      if (atom.op() != Op::FloorMod || atom->has_data) continue;
      const std::optional<Polynomial> factor = p.cofactor(atom);
      if (!factor) continue;
      const Polynomial a = Polynomial::of(atom.arg(0));
      const Polynomial b = Polynomial::of(atom.arg(1));
      const Polynomial merged = p + *factor * (a - divide(a, b) * b - Polynomial::of(atom));
      if (count_divisions(merged) < count_divisions(p) - 1) return merge_remainders(merged);
    }
  }
  return p;
}

Polynomial Analyzer::normalize(const Expr& index) const { return merge_remainders(expand(index)); }

Polynomial Analyzer::expand(const Expr& index) const {
  switch (index.op()) {
    case Op::Const: return index->scalar().integer();
    case Op::Add: return expand(index.arg(0)) + expand(index.arg(1));
    case Op::Sub: return expand(index.arg(0)) - expand(index.arg(1));
    case Op::Mul: return expand(index.arg(0)) * expand(index.arg(1));
    case Op::Neg: return -expand(index.arg(0));
    case Op::Var: return expand_atom(index);
    default: return remembered(memo_.atoms, index, [&] { return expand_atom(index); });
  }
}

Polynomial Analyzer::expand_atom(const Expr& atom) const {
  const Op op = atom.op();
  if (op == Op::Var) {
    const Bounds range = atom_bounds(atom);
    return range.low == range.high && !keeps_unit_loops_ ? range.low : Polynomial::of(atom);
  }
  if (op == Op::Select) {
    const Expr test = simplify(atom.arg(0));
    return Polynomial::of(
        select(test, assuming(test).simplify(atom.arg(1)), assuming(~test).simplify(atom.arg(2))));
  }
  if (atom->has_data || op < Op::FloorDiv || op > Op::Max) {
    return Polynomial::of(map_args(atom, [&](const Expr& arg) { return simplify(arg); }));
  }
  const Polynomial a = normalize(atom.arg(0));
  const Polynomial b = normalize(atom.arg(1));
  if (op == Op::Min || op == Op::Max) {
    if (!fits(a) || !fits(b)) return atom_of(op, a, b);
    if (prove_nonnegative(b - a)) return op == Op::Min ? a : b;
    if (prove_nonnegative(a - b)) return op == Op::Min ? b : a;
    return atom_of(op, a, b);
  }
  const bool truncates = op == Op::TruncDiv || op == Op::TruncMod;
  if (truncates && !(prove_nonnegative(a) && prove_nonnegative(b))) return atom_of(op, a, b);
  return op == Op::FloorDiv || op == Op::TruncDiv ? divide(a, b) : remainder(a, b);
}

/// A simpler polynomial that is negative exactly where `p`, which fits, is.
Polynomial Analyzer::tighten(Polynomial p) const {
  if (const std::optional<Digits> digits = split_digits(p, 0)) p = digits->high;
  if (p.terms().size() != 1) return p;
  for (const int64_t sign : {1, -1}) {
    const Expr quotient = lone_quotient(p, sign);
    if (!quotient) continue;
    const Polynomial a = Polynomial::of(quotient.arg(0));
    const Polynomial b = Polynomial::of(quotient.arg(1));
    // An open divisor would only make a longer test, unless it drops out.
    if (bounds(b).low <= 0 || (!b.is_constant() && p.constant() != (sign > 0 ? 0 : -1))) continue;
    const Polynomial scaled = sign > 0 ? a + b * p.constant() : b * (p.constant() + 1) - 1 - a;
    if (fits(scaled)) return tighten(scaled);
  }
  return p;
}

Expr Analyzer::nonnegative_test(const Polynomial& p) const {
  const Polynomial tight = tighten(p);
  const auto is_proven = [&](const Polynomial& claim, const Polynomial& other_form) {
    return prove_nonnegative(claim) || (claim != other_form && prove_nonnegative(other_form));
  };
  if (is_proven(tight, p)) return true;
  if (is_proven(-1 - tight, -1 - p)) return false;
  const Polynomial up = tight.terms_where([](const Term& term) { return term.coefficient > 0; });
  const Polynomial down = up - tight.without_constant();
  if (tight.terms().back().coefficient > 0)
    return le((down - tight.constant()).to_expr(), up.to_expr());
  return lt(down.to_expr(), (up + tight.constant() + 1).to_expr());
}

Expr Analyzer::simplify_comparison(const Expr& e) const {
  const Polynomial a = normalize(e.arg(0));
  const Polynomial b = normalize(e.arg(1));
  Expr plain = make_op(e.op(), {a.to_expr(), b.to_expr()});
  if (!fits(a) || !fits(b)) return plain;
  const Polynomial gap = merge_remainders(b - a);
  if (!fits(gap - 1)) return plain;
  if (e.op() == Op::Lt || e.op() == Op::Le)
    return nonnegative_test(e.op() == Op::Lt ? gap - 1 : gap);
  if (prove_nonnegative(gap - 1) || prove_nonnegative(-1 - gap)) return e.op() == Op::Ne;
  if (prove_nonnegative(gap) && prove_nonnegative(-gap)) return e.op() == Op::Eq;
  return plain;
}

Expr Analyzer::simplify(const Expr& e) const {
  if (e.op() == Op::Const) return e;
  if (e.type() == kIndex) return normalize(e).to_expr();
  if (is_comparison(e.op()) && is_index(e.arg(0)) && is_index(e.arg(1))) {
    return remembered(memo_.tests, e, [&] { return simplify_comparison(e); });
  }
  if (e.op() == Op::Select && !e.arg(0)->has_data) {
    const Expr test = simplify(e.arg(0));
    if (test.op() == Op::Const) return simplify(e.arg(is_true(test) ? 1 : 2));
    const Expr first = assuming(test).simplify(e.arg(1));
    const Expr second = assuming(~test).simplify(e.arg(2));
    // Padding that is padded again needs only one test.
    const bool nests = first.op() == Op::Select && first.arg(2) == second &&
                       first.arg(0).type() == test.type() && !first.arg(0)->has_data;
    return nests ? select(test & first.arg(0), first.arg(1), second) : select(test, first, second);
  }
  return map_args(e, [&](const Expr& arg) { return simplify(arg); });
}

Exprs Analyzer::simplify(const Exprs& exprs) const {
  return map(exprs, [&](const Expr& e) { return simplify(e); });
}

}  // namespace tw
