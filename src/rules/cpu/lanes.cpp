#include "rules/cpu/lanes.h"

#include "ir/usage.h"
#include "rules/patterns.h"

namespace tw {
namespace {

constexpr int64_t kTermsPerTask = 16384;
constexpr int64_t kShortestFactored = 16;
/// The lanes are combined in a tree with this many branches at each level.
constexpr int64_t kFanIn = 4;

int64_t lanes_for(const Expr& length) { return length.as_int().value_or(0) >= 256 ? 64 : 16; }

/// The innermost reduce axes that run through memory as one, or none.
std::vector<Axis> contiguous_axes(const Stage& stage) {
  const Analyzer domain = domain_of(stage);
  const std::vector<Axis> axes = without_unit_axes(stage.reduce);
  if (axes.empty()) return {};
  const Exprs loads = loads_using(stage.term(), axes.back().var);
  const auto is_dense = [&](const Expr& load) {
    return stride_of(load, axes.back().var, domain) == 1;
  };
  if (loads.empty() || !std::ranges::all_of(loads, is_dense)) return {};
  size_t first = axes.size() - 1;
  while (first > 0 && is_contiguous(loads_in(stage.term()), axes[first - 1], axes[first], domain))
    --first;
  return slice(axes, first);
}

void factor(Schedule& sch, BlockRef block, const std::vector<Axis>& axes, const Expr& length) {
  const Loops all = own_loops(sch, block);
  size_t first = 0;
  while (first < all.size() && !uses(axes[0].binding, all[first].var)) ++first;
  LoopRef run = sch.fuse(slice(all, first));
  if (length.as_int() >= 2 * kTermsPerTask) {
    block = sch.rfactor(sch.split(run, {{}, kTermsPerTask})[0], -1, true);
    run = own_loops(sch, block).back();
  }
  for (int64_t lanes = lanes_for(length); lanes > 1; lanes /= kFanIn) {
    run = sch.split(run, {{}, lanes})[1];
    sch.rfactor(run, -1, true);
  }
}

}  // namespace

void factor_reductions(Schedule& sch, const RuleContext& context) {
  for (const BlockRef& block : sch.get_blocks()) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (!stage || !stage->reduction || is_product_sum(*stage)) continue;
    const std::vector<Axis> axes = contiguous_axes(*stage);
    const Expr length = Analyzer().simplify(product(axis_extents(axes)));
    if (length.as_int().value_or(kShortestFactored) < kShortestFactored) continue;
    context.attempt(sch, block, "reduce in lanes", [&] {
      factor(sch, block, axes, length);
      context.chose(sch, block, fmt::format("reduced in {} lanes", lanes_for(length)));
    });
  }
}

}  // namespace tw
