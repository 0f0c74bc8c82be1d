#include "rules/cpu/chunks.h"

#include "rules/patterns.h"

namespace tw {
namespace {

/// The error of a sum of this many terms is about that of adding up as many chunks.
constexpr int64_t kChunkTerms = 1024;
/// Up to here a sum is within 1e-5 or so, and the layers of most models keep a single accumulator.
constexpr int64_t kLongestUnchunked = 8192;

}  // namespace

std::optional<BlockRef> sum_in_chunks(Schedule& sch, const BlockRef& block) {
  const std::optional<Stage> stage = match_stage(sch.get(block));
  if (!stage || !stage->reduction || stage->reduction->reducer != Reducer::Sum ||
      !stage->term().type().is_float() ||
      product(axis_extents(stage->reduce)).as_int().value_or(INT64_MAX) <= kLongestUnchunked)
    return std::nullopt;
  const LoopsByKind own = own_loops_by_kind(sch, block);
  Loops outer = own.reduce;
  if (outer.empty()) return std::nullopt;
  sch.reorder(concat(own.spatial, own.reduce));
  // A chunk is whole inner loops, and then a part of the next one.
  int64_t room = kChunkTerms;
  for (; outer.size() > 1; outer.pop_back()) {
    const int64_t extent = sch.get(outer.back()).range.extent.as_int().value_or(INT64_MAX);
    if (extent > room) break;
    room /= std::max<int64_t>(extent, 1);
  }
  outer.back() = sch.split(outer.back(), {{}, room})[0];
  return sch.rfactor(fuse_loops(sch, outer), 0);
}

}  // namespace tw
