#include "rules/cpu/threads.h"

#include "rules/patterns.h"

namespace tw {
namespace {

constexpr double kMinParallelWork = 16384;
constexpr int64_t kTasksPerThread = 16;

}  // namespace

bool is_worth_threads(double work, const Target& target) {
  return target.threads > 1 && work >= kMinParallelWork;
}

LoopRef share_among_threads(Schedule& sch, const Loops& loops, double work, const Target& target) {
  if (!is_worth_threads(work, target)) return loops.back();
  size_t count = 0;
  // A symbolic extent may well be 1.
  for (int64_t tasks = 1; count < loops.size() && tasks < kTasksPerThread * target.threads;
       ++count) {
    tasks *= sch.get(loops[count]).range.extent.as_int().value_or(1);
  }
  const LoopRef shared = fuse_loops(sch, slice(loops, 0, count));
  sch.parallel(shared);
  return count == loops.size() ? shared : loops.back();
}

}  // namespace tw
