#include "rules/cpu/lanes.h"

#include "ir/usage.h"
#include "rules/patterns.h"
#include "schedule/updates.h"

namespace tw {
namespace {

constexpr int64_t kTermsPerTask = 16384;
constexpr int64_t kShortestFactored = 16;
/// The lanes are combined in a tree with this many branches at each level.
constexpr int64_t kFanIn = 4;
/// Several accumulators are merged lane by lane, which only a longer run repays.
constexpr int64_t kShortestOfSeveral = 128;

/// A loop whose length is data, as a row of a sparse matrix is, is often short.
constexpr int64_t kRaggedLanes = 8;

/// The innermost loops of the block's own body that are bounded by data, and store no more than
/// accumulators.
Loops ragged_loops(const Schedule& sch, const BlockRef& block) {
  if (!sch.get_child_blocks(block).empty()) return {};
  return filter(sch.get_inner_loops(block), [&](const LoopRef& ref) {
    const For loop = sch.get(ref);
    if (!loop.range.extent->has_data || exit_test(loop) != nullptr) return false;
    const std::optional<Updates> updates = updates_of(loop.body, {});
    return updates && !uses(elements_of(*updates), loop.var);
  });
}

/// The innermost reduce axes that run through memory as one, or none.
std::vector<Axis> contiguous_axes(const Block& block) {
  Analyzer domain = Analyzer().keeping_unit_loops();
  domain.bind(block.axes);
  const std::vector<Axis> axes = without_unit_axes(block.axes_of(AxisKind::Reduce));
  if (axes.empty()) return {};
  const Exprs all = loads_in(block.body);
  const auto is_dense_along = [&](const Axis& axis) {
    const Exprs loads = filter(all, [&](const Expr& load) { return uses(load, axis.var); });
    return !loads.empty() && std::ranges::all_of(loads, [&](const Expr& load) {
      return stride_of(load, axis.var, domain) == 1;
    });
  };
  if (!is_dense_along(axes.back())) return {};
  size_t first = axes.size() - 1;
  while (first > 0 && is_contiguous(all, axes[first - 1], axes[first], domain)) --first;
  return slice(axes, first);
}

/// Whether a window moves on by one element for each result, as a filter's does. Then vectors of
/// results load as cheaply as vectors of terms, and need no merging.
bool slides_by_one(const Stage& stage) {
  const std::vector<Axis> axes = without_unit_axes(stage.spatial);
  return !axes.empty() &&
         axes.back().domain.extent.as_int().value_or(INT64_MAX) >= kShortestFactored &&
         windows_overlap(stage) &&
         std::ranges::all_of(loads_using(stage.term(), axes.back().var), [&](const Expr& load) {
           return stride_of(load, axes.back().var, domain_of(stage)) == 1;
         });
}

void factor(Schedule& sch, BlockRef block, const std::vector<Axis>& axes, const Expr& length,
            int64_t lanes, int64_t fan_in) {
  const Loops all = own_loops(sch, block);
  size_t first = 0;
  while (first < all.size() && !uses(axes[0].binding, all[first].var)) ++first;
  LoopRef run = sch.fuse(slice(all, first));
  if (length.as_int() >= 2 * kTermsPerTask) {
    block = sch.rfactor(sch.split(run, {{}, kTermsPerTask})[0], -1, true);
    run = own_loops(sch, block).back();
  }
  for (; lanes > 1; lanes /= fan_in) {
    run = sch.split(run, {{}, lanes})[1];
    sch.rfactor(run, -1, true);
  }
}

}  // namespace

void factor_reductions(Schedule& sch, const Blocks& blocks, const RuleContext& context) {
  for (const BlockRef& block : blocks) {
    for (const LoopRef& loop : ragged_loops(sch, block)) {
      context.attempt(sch, block, "reduce in lanes", [&] {
        sch.vectorize(sch.interleave_reduction(loop, kRaggedLanes));
        context.chose(sch, block, fmt::format("reduced in {} lanes", kRaggedLanes));
      });
    }
  }
  for (const BlockRef& block : blocks) {
    const std::optional<Stage> stage = match_stage(sch.get(block));
    if (!sch.get(block).init || (stage && (is_like_product(*stage) || slides_by_one(*stage))))
      continue;
    const std::vector<Axis> axes = contiguous_axes(sch.get(block));
    const Expr length = Analyzer().simplify(product(axis_extents(axes)));
    if (length.as_int().value_or(INT64_MAX) < (stage ? kShortestFactored : kShortestOfSeveral))
      continue;
    // A long run gets as many lanes as eight registers of AVX2 have for all its accumulators.
    const size_t accumulators = sch.writes(block).size();
    const int64_t lanes =
        length.as_int() >= 256 && accumulators <= 2 ? 64 / static_cast<int64_t>(accumulators) : 16;
    context.attempt(sch, block, "reduce in lanes", [&] {
      factor(sch, block, axes, length, lanes, stage ? kFanIn : lanes);
      context.chose(sch, block, fmt::format("reduced in {} lanes", lanes));
    });
  }
}

}  // namespace tw
