#include "rules/cpu/threads.h"

#include "arith/estimate.h"
#include "rules/patterns.h"

namespace tw {

LoopRef share_among_threads(Schedule& sch, const Loops& loops, double cycles,
                            const RuleContext& context) {
  const ThreadChoices& choices = context.choices.threads;
  const int threads = context.target.threads;
  const auto most = static_cast<double>(generous_estimate(product(extents_of(sch, loops))));
  const double growth = most / static_cast<double>(likely_trip_count(sch, loops));
  if (threads == 1 || cycles * growth < 2 * choices.dispatch_cycles) return loops.back();
  size_t count = 1;
  while (count < loops.size() &&
         min_trip_count(sch, slice(loops, 0, count)) < choices.tasks_per_thread * threads)
    ++count;
  const LoopRef shared = fuse_loops(sch, slice(loops, 0, count));
  sch.parallel(shared);
  return count == loops.size() ? shared : loops.back();
}

}  // namespace tw
