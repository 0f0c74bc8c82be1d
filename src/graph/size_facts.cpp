#include "graph/size_facts.h"

#include "ir/traverse.h"
#include "ir/usage.h"

namespace tw {
namespace {

/// A symbol's values up to here are tried one by one where a proof would not see far enough.
constexpr int64_t kTriedValues = 8;

/// Whether it is best to write `value` wherever `symbol` stood.
bool defines(const Expr& value, const Expr& symbol) {
  bool is_polynomial = true;
  walk(value, [&](const Expr& e) { is_polynomial &= e.op() <= Op::Mul; });
  return symbol.op() == Op::Var && value.op() != Op::Var && is_polynomial && !uses(value, symbol);
}

}  // namespace

Expr SizeFacts::renamed(const Expr& e) const {
  if (e->newest_var == 0) return e;
  const auto found = names_.find(e);
  if (found != names_.end()) return found->second;
  return map_args(e, [&](const Expr& arg) { return renamed(arg); });
}

Expr SizeFacts::simplify(const Expr& e) const {
  if (names_.empty()) return analyzer_.simplify(e);
  const Expr simple = analyzer_.simplify(renamed(e));
  const Expr plainer = renamed(simple);
  return plainer.is(simple) ? simple : analyzer_.simplify(plainer);
}

bool SizeFacts::assume(const Expr& condition) {
  if (!assumed_.insert(condition).second) return false;
  analyzer_.assume(condition);
  return true;
}

void SizeFacts::identify(const Expr& a, const Expr& b) {
  if (a == b) return;
  const auto cost = [](const Expr& e) { return std::tuple(e->weight, e->newest_var, e); };
  const bool keeps_a = defines(a, b) || (!defines(b, a) && cost(a) < cost(b));
  rename(keeps_a ? b : a, keeps_a ? a : b);
}

void SizeFacts::rename(const Expr& from, const Expr& to) {
  names_[from] = to;
  for (auto& [old, name] : names_) name = renamed(name);
}

bool SizeFacts::may_stretch(const Expr& part, const Expr& whole) const {
  const auto is_excluded = [&](const Analyzer& context) {
    return context.prove(ne(part, 1)) || context.assuming(eq(part, 1)).prove(eq(whole, 1));
  };
  if (is_excluded(analyzer_)) return false;
  const std::vector<Var> symbols = vars_in(part);
  if (symbols.size() != 1 || symbols[0]->role != VarRole::Size) return true;
  const Var& symbol = symbols[0];
  for (int64_t value = 0; value < kTriedValues; ++value) {
    const Expr stretches = substitute(eq(part, 1) & ne(whole, 1), {{symbol, value}});
    if (!is_false(analyzer_.simplify(stretches)) && !analyzer_.prove(ne(symbol, value)))
      return true;
  }
  return !is_excluded(analyzer_.assuming(le(kTriedValues, symbol)));
}

void SizeFacts::assume_broadcast(const Expr& part, const Expr& whole) {
  broadcasts_.emplace_back(part, whole);
}

bool SizeFacts::broadcasts_to(const Expr& part, const Expr& whole) const {
  return std::ranges::any_of(broadcasts_, [&](const auto& pair) {
    return simplify(pair.first) == part && simplify(pair.second) == whole;
  });
}

}  // namespace tw
