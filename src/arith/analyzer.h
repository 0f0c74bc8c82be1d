#pragma once

#include "arith/bounds.h"
#include "arith/polynomial.h"
#include "ir/stmt.h"

namespace tw {

/// What is known about indices at one point of a program. Copy it to enter a scope.
/// Proofs are sound but incomplete: `false` means "not shown". They reason about whole numbers, so
/// they say nothing of arithmetic that may overflow: see `fits`. Threads must not share one.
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
  Bounds bounds(const Polynomial& p) const { return reach_with_facts(p).bounds; }
  Bounds bounds(const Expr& index) const { return bounds(normalize(index)); }

  /// Whether `p` stays far enough inside int64 to be rearranged. It takes on trust that open
  /// extents and their products count things in memory: `i * 4096` fits, and `i * 2^40` fits only
  /// if `i` is known to be small.
  bool fits(const Polynomial& p) const { return reach_of(p).fits(); }
  /// Whether `e` stays inside int64 with nothing taken on trust, as data must.
  bool cannot_overflow(const Expr& e) const;

 private:
  static constexpr int kProofDepth = 6;

  /// The values that an index takes.
  struct Reach {
    Bounds bounds;
    /// A limit on the absolute value, in which an open extent counts as a typical large one.
    double magnitude = 0x1p63;
    /// Whether the magnitude rests on such an extent.
    bool is_open = false;

    /// The room that is left lets terms move from one side of a comparison to the other.
    bool fits() const { return magnitude < 0x1p61; }
  };

  struct Limits {
    Polynomial low;
    Polynomial high;
  };

  /// The results that this context has worked out. An unrolled tile asks for the same quotients and
  /// tests in each of its statements. A copy starts empty, since it is made to learn more.
  struct Memo {
    Memo() = default;
    Memo(const Memo& /*other*/) {}
    Memo& operator=(const Memo& /*other*/) {  // NOLINT(cert-oop54-cpp): it reads nothing.
      clear();
      return *this;
    }
    ~Memo() = default;
    void clear() {
      atoms.clear();
      tests.clear();
    }

    std::map<Expr, Polynomial> atoms;
    std::map<Expr, Expr> tests;
  };

  // Bounds: reach.cpp.
  Reach reach_of(const Polynomial& p) const;
  Reach reach_with_facts(const Polynomial& p) const;
  Reach atom_reach(const Expr& atom) const;
  Reach derived_reach(const Expr& atom) const;
  Bounds atom_bounds(const Expr& atom) const { return atom_reach(atom).bounds; }

  // Proofs: analyzer.cpp.
  void assume_nonnegative(const Polynomial& p);
  bool nonnegative(const Polynomial& p, int depth) const;
  bool nonnegative_without(const Expr& atom, const Polynomial& p, int depth) const;
  bool has_symbolic_limits(const Expr& atom) const;

  // The normal form: normal_form.cpp.
  Polynomial expand(const Expr& index) const;
  Polynomial expand_atom(const Expr& atom) const;
  bool can_divide(const Polynomial& p, const Polynomial& divisor) const;
  Polynomial divide(const Polynomial& p, const Polynomial& divisor) const;
  Polynomial remainder(const Polynomial& p, const Polynomial& divisor) const;
  Polynomial whole_multiple(const Expr& atom, const Polynomial& divisor) const;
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
  mutable Memo memo_;
};

/// For a comparison of indices that fit, the index that is at least zero exactly when it holds.
std::optional<Expr> slack_of(const Expr& comparison);

/// The same int64, about which the analyzer assumes nothing.
inline Expr as_data(const Expr& index) { return cast(kIndex, cast(kUInt64, index)); }

}  // namespace tw
