#include "rules/cpu/chunks.h"

#include "rules/patterns.h"
#include "schedule/updates.h"

namespace tw {
namespace {

/// The error of a sum of this many terms is about that of adding up as many chunks.
constexpr int64_t kChunkTerms = 1024;
/// Up to here a sum is within 1e-5 or so, and the layers of most models keep a single accumulator.
constexpr int64_t kLongestUnchunked = 8192;

bool sums_floats(const Block& block) {
  return std::ranges::any_of(
      updates_of(block.body, {}).value_or(Updates()), [](const Update& each) {
        const Op op = each.value.op();
        return each.value.type().is_float() && (op == Op::Add || op == Op::Fma);
      });
}

}  // namespace

Loops split_off_terms(Schedule& sch, Loops& loops, int64_t most) {
  Loops outer = loops;
  for (; outer.size() > 1; outer.pop_back()) {
    const int64_t extent = sch.get(outer.back()).range.extent.as_int().value_or(INT64_MAX);
    if (extent > most) break;
    most /= std::max<int64_t>(extent, 1);
  }
  const Loops parts = sch.split(outer.back(), {{}, most});
  loops = concat({parts[1]}, slice(loops, outer.size()));
  outer.back() = parts[0];
  return outer;
}

std::optional<BlockRef> sum_in_chunks(Schedule& sch, const BlockRef& block) {
  const Block whole = sch.get(block);
  const Expr terms = product(axis_extents(whole.axes_of(AxisKind::Reduce)));
  if (!whole.init || terms.as_int().value_or(INT64_MAX) <= kLongestUnchunked || !sums_floats(whole))
    return std::nullopt;
  const LoopsByKind own = own_loops_by_kind(sch, block);
  if (own.reduce.empty()) return std::nullopt;
  sch.reorder(concat(own.spatial, own.reduce));
  Loops inner = own.reduce;
  return sch.rfactor(fuse_loops(sch, split_off_terms(sch, inner, kChunkTerms)), 0);
}

}  // namespace tw
