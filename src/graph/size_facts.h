#pragma once

#include <set>

#include "arith/analyzer.h"

namespace tw {

/// What the checks so far say about sizes. Copy it to enter a scope.
class SizeFacts {
 public:
  /// Also replaces each expression that is known to equal a plainer one.
  Expr simplify(const Expr& e) const;
  const Analyzer& analyzer() const { return analyzer_; }
  bool is_assumed(const Expr& condition) const { return assumed_.contains(condition); }
  /// Returns false if this very condition was assumed before.
  bool assume(const Expr& condition);
  /// From now on `simplify` gives one form for both.
  void identify(const Expr& a, const Expr& b);
  void rename(const Expr& from, const Expr& to);

  /// Whether `part` might be 1 while `whole` is not.
  bool may_stretch(const Expr& part, const Expr& whole) const;
  /// Notes that `part` is either 1 or `whole`.
  void assume_broadcast(const Expr& part, const Expr& whole);
  bool broadcasts_to(const Expr& part, const Expr& whole) const;

 private:
  Expr renamed(const Expr& e) const;

  Analyzer analyzer_;
  std::set<Expr> assumed_;
  std::map<Expr, Expr> names_;
  std::vector<std::pair<Expr, Expr>> broadcasts_;
};

}  // namespace tw
