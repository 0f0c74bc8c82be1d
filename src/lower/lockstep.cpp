#include "lower/lockstep.h"

#include "ir/math.h"
#include "ir/usage.h"
#include "support/algorithm.h"

namespace tw {
namespace {

/// A whole register tile. Some of it then waits on the stack, which costs less than waiting in
/// line.
constexpr size_t kChains = 16;

/// The first call that `e` is sure to make, and that needs no other's result. Null if there is
/// none.
Expr first_call(const Expr& e) {
  if (!e->has_data || e->buffer) return {};
  const bool is_lazy = e.op() == Op::Select && !e.arg(0).type().is_vector();
  for (const Expr& arg : slice(e->args, 0, is_lazy ? 1 : SIZE_MAX)) {
    if (Expr call = first_call(arg)) return call;
  }
  const bool is_chain = is_math_function(e.op()) && !is_bulky_routine(e.op()) &&
                        e.type().is_vector() && e.type().element() == kFloat32;
  return is_chain ? e : Expr();
}

}  // namespace

std::vector<Exprs> find_lockstep_calls(const std::vector<Stmt>& stores) {
  if (stores.size() < 2) return {};
  const std::vector<Buffer> written =
      map(stores, [](const Stmt& each) { return each.as<Store>()->buffer; });
  const auto may_change = [&](const Expr& load) { return contains(written, load->buffer); };
  std::vector<Exprs> groups;
  for (const Stmt& stmt : stores) {
    const Expr call = first_call(stmt.as<Store>()->value);
    if (!call || std::ranges::any_of(loads_in(call), may_change)) continue;
    if (groups.empty() || groups.back().size() == kChains || groups.back()[0].op() != call.op() ||
        groups.back()[0].type() != call.type())
      groups.emplace_back();
    push_unique(groups.back(), call);
  }
  return filter(groups, [](const Exprs& group) { return group.size() > 1; });
}

}  // namespace tw
