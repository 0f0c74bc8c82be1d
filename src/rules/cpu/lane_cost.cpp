#include "rules/cpu/lane_cost.h"

#include <utility>

#include "arith/estimate.h"
#include "ir/traverse.h"
#include "ir/usage.h"
#include "rules/patterns.h"

namespace tw {
namespace {

class LanePricer {
 public:
  LanePricer(const Site& site, Var lane, const LastRuleChoices& choices)
      : lane_(std::move(lane)),
        context_(site.context().keeping_unit_loops()),
        own_(buffers_allocated(site.stmt())),
        choices_(choices) {}

  void visit(const Stmt& stmt, double runs, bool is_masked) {
    if (const Block* block = stmt.as<Block>())
      return visit(substitute(block->body, block->bindings()), runs, is_masked);
    for (const Expr& e : own_exprs(stmt)) visit_value(e, runs, is_masked);
    if (const Store* store = stmt.as<Store>()) {
      add_access(store->buffer[store->indices], runs, is_masked);
    } else if (const Let* let = stmt.as<Let>(); let != nullptr && varies(let->value)) {
      varying_.push_back(let->var);
    } else if (const If* branch = stmt.as<If>(); branch != nullptr && branch->condition->has_data) {
      is_masked |= varies(branch->condition);
      if (!leaves_loop(*branch)) cost.scalar += runs * choices_.branch_cost;
    } else if (const For* loop = stmt.as<For>()) {
      return visit_loop(*loop, runs, is_masked);
    }
    for (const Stmt& child : children(stmt)) visit(child, runs, is_masked);
  }

  LaneCost cost;

 private:
  void visit_loop(const For& loop, double runs, bool is_masked) {
    const If* exit = exit_test(loop);
    const bool diverges = varies(loop.range.extent) || (exit != nullptr && varies(exit->condition));
    if (varies(loop.range.min)) varying_.push_back(loop.var);
    runs *= static_cast<double>(std::max<int64_t>(estimate(loop.range.extent), 1));
    const double outer = std::exchange(waste_, waste_ * (diverges ? choices_.divergence : 1));
    const Exprs outer_exit =
        std::exchange(exit_loads_, exit != nullptr ? loads_in(exit->condition) : Exprs());
    if (exit != nullptr) visit_value(exit->condition, runs, is_masked);
    visit(exit != nullptr ? exit->then_case : loop.body, runs, is_masked || diverges);
    waste_ = outer;
    exit_loads_ = outer_exit;
  }

  /// A `break` sets a flag that the loop tests. It is taken once, so the processor predicts it.
  bool leaves_loop(const If& branch) const {
    return std::ranges::any_of(as_seq(branch.then_case).stmts, [&](const Stmt& stmt) {
      const Store* store = stmt.as<Store>();
      return store != nullptr && store->buffer->type.is_bool() &&
             contains(exit_loads_, store->buffer[store->indices]);
    });
  }

  void visit_value(const Expr& e, double runs, bool is_masked) {
    add(runs * arithmetic_in(e));
    for (const Expr& load : loads_in(e)) add_access(load, runs, is_masked);
  }

  void add(double instructions) {
    cost.scalar += instructions;
    cost.shared += instructions * waste_;
  }

  bool varies(const Expr& e) const {
    const auto is_own = [&](const Expr& load) { return contains(own_, load->buffer); };
    return uses(e, lane_) || uses_any(e, varying_) || std::ranges::any_of(loads_in(e), is_own);
  }

  void add_access(const Expr& access, double runs, bool is_masked) {
    const Expr offset = access->buffer.offset(access->args);
    const bool is_own = contains(own_, access->buffer);
    if (is_own && !varies(offset)) return add(offset.as_int() ? 0 : runs);
    add(runs);
    const auto is_picked = [&](const Expr& index) { return index->has_data && varies(index); };
    const std::optional<Polynomial> stride =
        is_own || uses_any(offset, varying_) || std::ranges::any_of(access->args, is_picked)
            ? std::nullopt
            : inner_stride_of(access, lane_, context_);
    if (stride != 0 && stride != 1)
      cost.own += runs * waste_ * (is_masked ? choices_.masked_lane_cost : choices_.lane_cost);
  }

  Var lane_;
  Analyzer context_;
  std::vector<Buffer> own_;
  /// Locals and counters that differ between lanes.
  std::vector<Var> varying_;
  /// What the exit test of the innermost loop reads.
  Exprs exit_loads_;
  const LastRuleChoices& choices_;
  /// How many times the scalar code's steps the vectors take here.
  double waste_ = 1;
};

}  // namespace

LaneCost lane_cost(const Schedule& sch, const BlockRef& block, const LoopRef& loop, bool is_chained,
                   const LastRuleChoices& choices) {
  const Site site(sch.func(), "vectorize", block);
  LanePricer pricer(site, loop.var, choices);
  pricer.visit(site.stmt(), 1, false);
  if (is_chained) pricer.cost.scalar += choices.latency_cost;
  return pricer.cost;
}

}  // namespace tw
