#include "arith/polynomial.h"

#include "ir/usage.h"

namespace tw {
namespace {

bool sorts_before(const Term& a, const Term& b) {
  return std::lexicographical_compare(a.atoms.rbegin(), a.atoms.rend(), b.atoms.rbegin(),
                                      b.atoms.rend());
}

std::optional<Term> divide_term(const Term& term, const Term& divisor) {
  if (!std::ranges::includes(term.atoms, divisor.atoms)) return std::nullopt;
  if (term.coefficient == INT64_MIN || term.coefficient % divisor.coefficient != 0) {
    return std::nullopt;
  }
  Term result{term.coefficient / divisor.coefficient, {}};
  std::ranges::set_difference(term.atoms, divisor.atoms, std::back_inserter(result.atoms));
  return result;
}

}  // namespace

Polynomial::Polynomial(Term term) { add(std::move(term)); }

Polynomial Polynomial::of(const Expr& e) {
  switch (e.op()) {
    case Op::Const: return e->scalar().integer();
    case Op::Add: return of(e.arg(0)) + of(e.arg(1));
    case Op::Sub: return of(e.arg(0)) - of(e.arg(1));
    case Op::Mul: return of(e.arg(0)) * of(e.arg(1));
    case Op::Neg: return -of(e.arg(0));
    default: return Polynomial(Term{1, {e}});
  }
}

Polynomial Polynomial::zero() const {
  Polynomial empty;
  empty.has_wrapped_ = has_wrapped_;
  return empty;
}

int64_t Polynomial::sum_of(int64_t a, int64_t b) {
  has_wrapped_ |= __builtin_add_overflow(a, b, &a);
  return a;
}

int64_t Polynomial::product_of(int64_t a, int64_t b) {
  has_wrapped_ |= __builtin_mul_overflow(a, b, &a);
  return a;
}

void Polynomial::add(Term term) {
  if (term.atoms.empty()) {
    constant_ = sum_of(constant_, term.coefficient);
    return;
  }
  const auto place = std::ranges::lower_bound(terms_, term, sorts_before);
  if (place != terms_.end() && place->atoms == term.atoms) {
    place->coefficient = sum_of(place->coefficient, term.coefficient);
    if (place->coefficient == 0) terms_.erase(place);
  } else if (term.coefficient != 0) {
    terms_.insert(place, std::move(term));
  }
}

Expr Polynomial::as_atom() const {
  if (terms_.size() != 1 || constant_ != 0) return {};
  return terms_[0].coefficient == 1 && terms_[0].atoms.size() == 1 ? terms_[0].atoms[0] : Expr();
}

Expr Polynomial::to_expr() const {
  const bool constant_leads = terms_.empty() || (terms_[0].coefficient < 0 && constant_ > 0);
  Expr sum = constant_leads ? constant_ : 0;
  const auto append = [&](const Expr& factor, int64_t coefficient) {
    const bool subtracts = coefficient < 0 && coefficient != INT64_MIN && sum.as_int() != 0;
    const int64_t times = subtracts ? -coefficient : coefficient;
    const Expr part = times == 1 ? factor : factor * times;
    sum = subtracts ? sum - part : sum + part;
  };
  for (const Term& term : terms_)
    append(term.atoms.size() == 1 ? term.atoms[0] : product(term.atoms), term.coefficient);
  if (!constant_leads && constant_ != 0) append(1, constant_);
  return sum;
}

Polynomial Polynomial::quotient(const Polynomial& divisor) const {
  const Term last = divisor.is_constant() ? Term{divisor.constant_, {}} : divisor.terms_.back();
  Polynomial result = zero();
  if (last.coefficient == 0) return result;
  for (const Term& term : terms_) {
    if (std::optional<Term> part = divide_term(term, last)) result.add(std::move(*part));
  }
  if (divisor.is_constant() && last.coefficient > 0) {
    result.constant_ = floor_div(constant_, last.coefficient);
  }
  return result;
}

std::optional<Polynomial> Polynomial::cofactor(const Expr& atom) const {
  Polynomial result = zero();
  for (const Term& term : terms_) {
    if (std::ranges::count(term.atoms, atom) > 1) return std::nullopt;
    if (!contains(term.atoms, atom)) continue;
    result.add({term.coefficient, filter(term.atoms, [&](const Expr& e) { return e != atom; })});
  }
  return result;
}

Polynomial operator+(Polynomial a, Polynomial b) {
  if (a.terms_.size() < b.terms_.size()) std::swap(a, b);
  a.has_wrapped_ |= b.has_wrapped_;
  a.constant_ = a.sum_of(a.constant_, b.constant_);
  for (Term& term : b.terms_) a.add(std::move(term));
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result = (a.has_wrapped_ ? a : b).zero();
  result.constant_ = result.product_of(a.constant_, b.constant_);
  for (const Term& x : a.terms_) {
    if (b.constant_ != 0) result.add({result.product_of(x.coefficient, b.constant_), x.atoms});
    for (const Term& y : b.terms_) {
      Term term{result.product_of(x.coefficient, y.coefficient), {}};
      std::ranges::merge(x.atoms, y.atoms, std::back_inserter(term.atoms));
      result.add(std::move(term));
    }
  }
  if (a.constant_ == 0) return result;
  for (const Term& y : b.terms_)
    result.add({result.product_of(y.coefficient, a.constant_), y.atoms});
  return result;
}

std::optional<Polynomial> stride_along(const Polynomial& index, const Var& var) {
  for (const Term& term : index.terms()) {
    for (const Expr& atom : term.atoms) {
      if (atom != var && uses(atom, var)) return std::nullopt;
    }
  }
  return index.cofactor(var);
}

}  // namespace tw
