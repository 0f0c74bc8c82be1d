// The part of Analyzer that bounds an index, and notices where it may overflow.
//
// With i in [0, 8) and an open size n:
//   i * 5 + 2       lies in [2, 37]
//   n * 4096 + i    is at least 0, since n counts things in memory
//   i * 2^62        may overflow, so nothing is known of it
//   i * 2^62 % 10   lies in [0, 9] all the same

#include <cmath>

#include "arith/analyzer.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// What an open extent, or a product of them, is taken to be. Strides below 2^32 then fit.
constexpr double kOpenMagnitude = 0x1p29;
/// No size or loop counter gets this large.
constexpr int64_t kLargestCount = int64_t{1} << 47;

double magnitude_of(int64_t value) { return std::abs(static_cast<double>(value)); }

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

/// A variable, or a narrower integer that was widened, as exporters do with sizes.
bool is_count(const Expr& atom) {
  if (atom.op() != Op::Cast) return atom->args.empty();
  const DType from = atom.arg(0).type();
  return !from.is_float() && from.bits < kIndex.bits;
}

}  // namespace

Analyzer::Reach Analyzer::reach_of(const Polynomial& p) const {
  if (p.has_wrapped()) return {};
  Reach sum{Bounds::exactly(p.constant()), magnitude_of(p.constant())};
  for (const Term& term : p.terms()) {
    Reach part{Bounds::exactly(term.coefficient), magnitude_of(term.coefficient)};
    for (const Expr& atom : term.atoms) {
      const Reach factor = atom_reach(atom);
      const double counted_twice = part.is_open && factor.is_open ? kOpenMagnitude : 1;
      part = {part.bounds * factor.bounds,
              part.magnitude * std::max(factor.magnitude / counted_twice, 1.0),
              part.is_open || factor.is_open};
    }
    sum = {sum.bounds + part.bounds, sum.magnitude + part.magnitude, sum.is_open || part.is_open};
  }
  return sum.fits() || p.is_constant() ? sum : Reach{};
}

Analyzer::Reach Analyzer::reach_with_facts(const Polynomial& p) const {
  Reach result = reach_of(p);
  if (!result.fits()) return result;
  for (const Polynomial& fact : facts_) {
    const int64_t times = multiple_of(fact, p);
    if (times == 0) continue;
    const Bounds rest = reach_of(p - fact * times).bounds;
    result.bounds =
        result.bounds.intersect(times > 0 ? Bounds{.low = rest.low} : Bounds{.high = rest.high});
  }
  return result;
}

Analyzer::Reach Analyzer::atom_reach(const Expr& atom) const {
  Reach reach = derived_reach(atom);
  Bounds& range = reach.bounds;
  if (const auto known = known_bounds_.find(atom); known != known_bounds_.end())
    range = range.intersect(known->second);
  const double farthest = std::max(magnitude_of(range.low), magnitude_of(range.high));
  if (farthest <= reach.magnitude) return {range, farthest};
  const double nearest = magnitude_of(std::min(std::max<int64_t>(range.low, 0), range.high));
  reach.magnitude += nearest >= kOpenMagnitude ? nearest : 0;
  return reach;
}

Analyzer::Reach Analyzer::derived_reach(const Expr& atom) const {
  if (atom->has_data) return {};
  if (is_count(atom)) {
    const bool is_unsigned = atom->args.empty() && atom->role != VarRole::Index;
    return {is_unsigned ? Bounds{.low = 0} : Bounds{}, kOpenMagnitude, true};
  }
  const Op op = atom.op();
  const size_t count = atom->args.size();
  if (op == Op::Abs) {
    const Reach a = reach_of(Polynomial::of(atom.arg(0)));
    return a.fits() ? Reach{{.low = 0}, a.magnitude, a.is_open} : Reach{};
  }
  if (op != Op::Select && (op < Op::FloorDiv || op > Op::Max)) return {};
  const Reach a = reach_with_facts(Polynomial::of(atom.arg(count - 2)));
  const Reach b = reach_with_facts(Polynomial::of(atom.arg(count - 1)));
  const auto as_large_as = [](const Reach& model, const Bounds& range) {
    return Reach{range, model.magnitude, model.is_open};
  };
  const Bounds& x = a.bounds;
  const Bounds& y = b.bounds;
  if (op == Op::FloorMod && y.low > 0)
    return as_large_as(b, {0, y.has_high() ? y.high - 1 : y.high});
  if (!a.fits() || !b.fits()) return {};
  const auto& [smaller, larger] = std::ranges::minmax(a, b, {}, &Reach::magnitude);
  switch (op) {
    case Op::FloorDiv: return as_large_as(a, quotient_bounds(x, y));
    case Op::FloorMod:
      return as_large_as(larger, x.low >= 0 && y.low >= 0 ? Bounds{0, x.high} : Bounds{});
    case Op::Min:
      return as_large_as(x.low >= 0 && y.low >= 0 ? smaller : larger,
                         {std::min(x.low, y.low), std::min(x.high, y.high)});
    case Op::Max: return as_large_as(larger, {std::max(x.low, y.low), std::max(x.high, y.high)});
    case Op::Select: return as_large_as(larger, {std::min(x.low, y.low), std::max(x.high, y.high)});
    default: return as_large_as(a, {});
  }
}

bool Analyzer::cannot_overflow(const Expr& e) const {
  const Polynomial p = Polynomial::of(e);
  if (p.is_constant() || p.as_atom()) return true;
  Analyzer counted = *this;
  for (const Var& var : vars_in(e))
    counted.known_bounds_[var] = atom_bounds(var).intersect({-kLargestCount, kLargestCount});
  return counted.bounds(p).is_finite();
}

}  // namespace tw
