#pragma once

#include "ir/expr.h"

namespace tw {

/// `coefficient` times the product of `atoms`, which are sorted.
struct Term {
  int64_t coefficient = 0;
  Exprs atoms;

  friend bool operator==(const Term&, const Term&) = default;
};

/// The normal form of an index: a sum of terms and a constant. An atom is any expression that is
/// not a sum, a difference or a product. Terms with older variables come first.
/// Coefficients wrap as int64 does, so the form always computes what the expression does.
class Polynomial {
 public:
  Polynomial(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  explicit Polynomial(Term term);
  /// Multiplies out sums and products. It does not look inside atoms.
  static Polynomial of(const Expr& e);

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  bool is_constant() const { return terms_.empty(); }
  /// Whether a coefficient wrapped on the way here. The value is then right only modulo 2^64.
  bool has_wrapped() const { return has_wrapped_; }
  Polynomial without_constant() const { return *this - constant_; }
  /// The atom, if the polynomial is just that.
  Expr as_atom() const;
  /// The constant comes last, where an addressing mode can absorb it.
  Expr to_expr() const;

  /// The terms that satisfy `keep`, without the constant.
  template <class F>
  Polynomial terms_where(const F& keep) const {
    Polynomial part = zero();
    part.terms_ = filter(terms_, keep);
    return part;
  }

  /// Some `q` for which `*this - q * divisor` has lost every term that the last term of the
  /// divisor divides. For a constant divisor that includes all but a remainder of the constant.
  Polynomial quotient(const Polynomial& divisor) const;
  /// `c` if the polynomial is `c * atom + rest`, with `atom` a factor of no term of `c` or `rest`.
  std::optional<Polynomial> cofactor(const Expr& atom) const;

  friend Polynomial operator+(Polynomial a, Polynomial b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a) { return a * -1; }
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + -b; }
  friend bool operator==(const Polynomial&, const Polynomial&) = default;

 private:
  /// An empty sum that has wrapped if this one has.
  Polynomial zero() const;
  void add(Term term);
  int64_t sum_of(int64_t a, int64_t b);
  int64_t product_of(int64_t a, int64_t b);

  std::vector<Term> terms_;
  int64_t constant_ = 0;
  bool has_wrapped_ = false;
};

/// How much `index` grows when `var` grows by one, if that does not depend on `var`.
std::optional<Polynomial> stride_along(const Polynomial& index, const Var& var);

}  // namespace tw
