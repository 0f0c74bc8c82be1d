#pragma once

#include "arith/bounds.h"
#include "arith/polynomial.h"
#include "ir/stmt.h"

namespace tw {

/// What is known about indices at one point of a program. Copy it to enter a scope.
/// Proofs are sound but incomplete: `false` means "not shown".
class Analyzer {
 public:
  /// The variable lies in `range`, which therefore is not empty.
  void bind(const Var& var, const Range& range);
  void bind(const std::vector<Axis>& axes);
  void assume(const Expr& condition);
  [[nodiscard]] Analyzer assuming(const Expr& condition) const;
  /// A copy that leaves a variable with one possible value in place, so that a scheduled block has
  /// the same form at every size.
  [[nodiscard]] Analyzer keeping_unit_loops() const;

  /// An equal expression whose indices and comparisons of indices are in normal form.
  /// Arithmetic on data is left as it is.
  Expr simplify(const Expr& e) const;
  Exprs simplify(const Exprs& exprs) const;
  Polynomial normalize(const Expr& index) const;

  bool prove(const Expr& condition) const { return is_true(simplify(condition)); }
  bool prove_equal(const Expr& a, const Expr& b) const { return normalize(a - b) == 0; }
  bool prove_nonnegative(const Polynomial& p) const { return nonnegative(p, kProofDepth); }
  Bounds bounds(const Polynomial& p) const;
  Bounds bounds(const Expr& index) const { return bounds(normalize(index)); }

 private:
  static constexpr int kProofDepth = 6;

  struct Limits {
    Polynomial low;
    Polynomial high;
  };

  // Bounds and proofs: analyzer.cpp.
  void assume_nonnegative(const Polynomial& p);
  Bounds plain_bounds(const Polynomial& p) const;
  Bounds atom_bounds(const Expr& atom) const;
  Bounds derived_bounds(const Expr& atom) const;
  bool nonnegative(const Polynomial& p, int depth) const;
  bool nonnegative_without(const Expr& atom, const Polynomial& p, int depth) const;
  bool has_symbolic_limits(const Expr& atom) const;

  // The normal form: normal_form.cpp.
  Polynomial expand(const Expr& index) const;
  Polynomial expand_atom(const Expr& atom) const;
  Polynomial divide(const Polynomial& p, const Polynomial& divisor) const;
  Polynomial remainder(const Polynomial& p, const Polynomial& divisor) const;
  Polynomial merge_remainders(Polynomial p) const;
  struct Digits;
  std::optional<Digits> split_digits(const Polynomial& p, int64_t multiple) const;
  Polynomial tighten(Polynomial p) const;
  Expr nonnegative_test(const Polynomial& p) const;
  Expr simplify_comparison(const Expr& e) const;

  std::map<Var, Limits> limits_;
  std::map<Expr, Bounds> known_bounds_;
  bool keeps_unit_loops_ = false;
  /// Each is at least zero.
  std::vector<Polynomial> facts_;
};

/// For a comparison of indices, the polynomial that is at least zero exactly when it holds.
std::optional<Expr> slack_of(const Expr& comparison);

}  // namespace tw
