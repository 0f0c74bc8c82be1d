#include "rules/cpu/last_rule.h"

#include <ranges>

#include "arith/region.h"
#include "ir/usage.h"
#include "rules/cpu/chunks.h"
#include "rules/cpu/threads.h"
#include "rules/patterns.h"
#include "rules/tile_shape.h"

namespace tw {
namespace {

/// How many of the block's accesses are neither contiguous along the loop nor the same throughout.
int64_t count_gathers(const Site& site, const LoopRef& loop) {
  const Analyzer context = site.context().keeping_unit_loops();
  int64_t count = 0;
  for (const Buffer& buffer : buffers_used(site.stmt())) {
    count += std::ranges::count_if(accesses_to(buffer, site.stmt()), [&](const Access& access) {
      const std::optional<Polynomial> stride = stride_of(buffer[access.indices], loop.var, context);
      return stride != 0 && stride != 1;
    });
  }
  return count;
}

/// Moves a vector's worth of one spatial loop inside all others. Each lane then does just what its
/// iteration did, and in the same order.
void vectorize_some_loop(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const Site site(sch.func(), "vectorize", block);
  const std::vector<Buffer> written = sch.writes(block);
  if (written.empty()) return;
  const int64_t widest = lanes_for_length(INT32_MAX, written[0]->type, context.cpu());
  Loops candidates = filter(own_loops_by_kind(sch, block).spatial, [&](const LoopRef& loop) {
    return likely_trip_count(sch, {loop}) * 2 >= widest;
  });
  // Of those with the fewest gathers, the innermost comes first.
  const Loops written_order = candidates;
  std::ranges::sort(candidates, {}, [&](const LoopRef& loop) {
    return std::pair(count_gathers(site, loop),
                     written_order.size() - index_of(written_order, loop));
  });
  for (const LoopRef& loop : candidates) {
    const auto steps = [&] {
      const int64_t count = std::min(max_trip_count(sch, {loop}), widest);
      const LoopRef lanes = sch.split(loop, {{}, count})[1];
      const Loops own = own_loops(sch, block);
      sch.reorder(concat(slice(own, index_of(own, lanes) + 1), {lanes}));
      sch.vectorize(lanes);
      context.chose(sch, block, fmt::format("as written, in vectors of {}", count));
    };
    if (context.attempt(sch, block, "vectorize a loop", steps)) return;
  }
}

}  // namespace

void schedule_as_written(Schedule& sch, const BlockRef& block, const RuleContext& context) {
  const double cycles = instances(sch, block);
  std::optional<BlockRef> part;
  context.attempt(sch, block, "sum in chunks", [&] { part = sum_in_chunks(sch, block); });
  vectorize_some_loop(sch, part.value_or(block), context);
  for (const BlockRef& each : part ? Blocks{*part, block} : Blocks{block}) {
    const Loops loops = own_loops(sch, each);
    for (size_t count = loops.size(); count > 0; --count) {
      const auto steps = [&] { share_among_threads(sch, slice(loops, 0, count), cycles, context); };
      if (context.attempt(sch, each, "share its loops among threads", steps)) break;
    }
    const Loops reducing = own_loops_by_kind(sch, each).reduce;
    if (reducing.empty()) continue;
    context.attempt(sch, each, "hoist its init",
                    [&] { sch.decompose_reduction(each, reducing[0]); });
  }
}

}  // namespace tw
