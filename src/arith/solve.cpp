#include "arith/solve.h"

#include <utility>

#include "ir/usage.h"

namespace tw {
namespace {

struct Equation {
  Polynomial index;
  Expr value;
};

class Solver {
 public:
  Solver(const std::vector<Var>& unknowns, const Analyzer& context)
      : unknowns_(unknowns), context_(context) {}

  VarMap solve(const Exprs& indices, const Exprs& values) {
    for (size_t i = 0; i < indices.size(); ++i) {
      if (is_index(indices[i])) pending_.push_back({context_.normalize(indices[i]), values[i]});
    }
    for (const Var& var : unknowns_) {
      const Bounds range = context_.bounds(var);
      if (range.low == range.high) known_[var] = range.low;
    }
    for (bool progress = true; progress;) {
      progress = join_remainders();
      for (const Equation& equation : std::exchange(pending_, {})) progress |= reduce(equation);
    }
    std::erase_if(known_, [](const auto& entry) { return entry.first.op() != Op::Var; });
    return known_;
  }

 private:
  bool is_open(const Expr& e) const { return uses_any(e, unknowns_); }

  /// `e` in terms of the values, or nothing while some part of it is unknown.
  Expr value_of(const Expr& e) const {
    if (!is_open(e)) return e;
    if (const auto found = known_.find(e); found != known_.end()) return found->second;
    const Exprs args = map(e->args, [&](const Expr& arg) { return value_of(arg); });
    return args.empty() || contains(args, Expr()) ? Expr() : with_args(e, args);
  }

  /// Takes the leading digit off an equation. Keeps what it cannot use for later.
  bool reduce(const Equation& equation) {
    const Polynomial open = equation.index.terms_where(
        [&](const Term& term) { return !value_of(product(term.atoms)); });
    if (open.is_constant()) return false;
    const Expr value = equation.value - value_of((equation.index - open).to_expr());
    for (const Term& term : open.terms()) {
      for (const Expr& atom : term.atoms) {
        if (is_open(atom) && (take_digit(atom, open, value) || take_digit(atom, -open, -value))) {
          return true;
        }
      }
    }
    pending_.push_back(equation);
    return false;
  }

  bool take_digit(const Expr& atom, const Polynomial& index, const Expr& value) {
    const std::optional<Polynomial> base = index.cofactor(atom);
    if (!base || is_open(base->to_expr()) || !context_.prove_nonnegative(*base - 1)) return false;
    const Polynomial rest = index - *base * Polynomial::of(atom);
    const Bounds range = context_.bounds(rest);
    if (!range.has_low() || !context_.prove_nonnegative(*base - 1 - (rest - range.low)))
      return false;
    const Expr shifted = value - range.low;
    known_[atom] = shifted / base->to_expr();
    if (atom.op() == Op::FloorMod) remainders_.push_back(atom);
    pending_.push_back({rest - range.low, shifted % base->to_expr()});
    return true;
  }

  /// A known remainder and a known quotient give the dividend.
  bool join_remainders() {
    const auto join = [&](const Expr& remainder) {
      const Expr& divisor = remainder.arg(1);
      const Expr quotient = value_of(context_.simplify(remainder.arg(0) / divisor));
      if (!quotient || is_open(divisor)) return false;
      pending_.push_back(
          {Polynomial::of(remainder.arg(0)), quotient * divisor + known_.at(remainder)});
      return true;
    };
    return std::erase_if(remainders_, join) > 0;
  }

  const std::vector<Var>& unknowns_;
  const Analyzer& context_;
  std::vector<Equation> pending_;
  /// The values of atoms.
  VarMap known_;
  Exprs remainders_;
};

}  // namespace

VarMap solve(const Exprs& indices, const Exprs& values, const std::vector<Var>& unknowns,
             const Analyzer& context) {
  return Solver(unknowns, context).solve(indices, values);
}

std::vector<Var> determined_by(const Exprs& indices, const std::vector<Var>& unknowns,
                               const Analyzer& context) {
  const Exprs values = map(indices, [](const Expr&) { return make_index_var("value"); });
  const VarMap solution = solve(indices, values, unknowns, context);
  return filter(unknowns, [&](const Var& var) { return solution.contains(var); });
}

}  // namespace tw
