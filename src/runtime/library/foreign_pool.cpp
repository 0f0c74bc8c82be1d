#include "runtime/library/foreign_pool.h"

#include <atomic>

#include "runtime/float_mode.h"

namespace tw::library {
namespace {

constexpr int64_t kChunksPerJob = 8;

struct Loop {
  TwTask task;
  const void* closure;
  int64_t count;
  int64_t chunk;
  std::atomic<int64_t> next = 0;
};

void drain(void* argument, int64_t job) {
  const DefaultFloatMode mode;
  auto& loop = *static_cast<Loop*>(argument);
  for (int64_t begin = 0; (begin = loop.next.fetch_add(loop.chunk)) < loop.count;) {
    const int64_t end = begin + loop.chunk;
    loop.task(loop.closure, begin, end < loop.count ? end : loop.count, job);
  }
}

}  // namespace

void run_on_foreign_pool(const TwOptions& options, TwTask task, const void* closure,
                         int64_t count) {
  const int64_t jobs = count < options.threads ? count : options.threads;
  if (jobs == 1) task(closure, 0, count, 0);
  if (jobs <= 1) return;
  Loop loop{task, closure, count, (count - 1) / (jobs * kChunksPerJob) + 1};
  options.parallel_for(options.pool, drain, &loop, jobs);
}

}  // namespace tw::library
