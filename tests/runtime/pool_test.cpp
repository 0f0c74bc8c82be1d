#include "runtime/pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <thread>

#include "runtime/arena.h"

namespace tw::testing {
namespace {

using Pool = std::unique_ptr<TwPool, decltype(&tw_pool_destroy)>;

Pool make_pool(int workers) { return {tw_pool_create(workers), tw_pool_destroy}; }

/// Whether each iteration runs exactly once, with no worker number in use twice at a time.
bool runs_each_once(const Pool& pool, int workers, int64_t count) {
  struct Tally {
    std::vector<int> visits;
    std::vector<std::atomic<int>> busy;
    std::atomic<bool> clashed = false;
  } tally{std::vector<int>(static_cast<size_t>(count)),
          std::vector<std::atomic<int>>(static_cast<size_t>(workers))};
  const auto task = [](const void* closure, int64_t begin, int64_t end, int64_t worker) {
    auto& shared = *static_cast<Tally*>(const_cast<void*>(closure));
    std::atomic<int>& busy = shared.busy.at(static_cast<size_t>(worker));
    if (busy++ != 0) shared.clashed = true;
    for (int64_t i = begin; i < end; ++i) ++shared.visits.at(static_cast<size_t>(i));
    --busy;
  };
  tw_pool_run(pool.get(), task, &tally, count);
  return !tally.clashed && std::ranges::count(tally.visits, 1) == count;
}

TEST(Pool, RunsEveryIterationOnce) {
  for (const int workers : {1, 2, 7}) {
    const Pool pool = make_pool(workers);
    for (int64_t count = 0; count < 300; ++count)
      ASSERT_TRUE(runs_each_once(pool, workers, count)) << count;
  }
}

TEST(Pool, ServesSeveralCallersAtOnce) {
  for (const auto& [workers, caller_count] : {std::pair(3, 4), {6, 2}, {14, 12}}) {
    const Pool pool = make_pool(workers);
    std::atomic<int> failures = 0;
    const auto call = [&, size = workers] {
      for (int i = 0; i < 300; ++i) failures += runs_each_once(pool, size, 100) ? 0 : 1;
    };
    std::vector<std::jthread> callers;
    while (std::ssize(callers) < caller_count) callers.emplace_back(call);
    callers.clear();
    EXPECT_EQ(failures, 0) << caller_count << " callers";
  }
}

TEST(Pool, HelpsTwoCallersAtOnce) {
  // Each caller's first iteration waits until a worker has joined both loops.
  struct Loop {
    std::atomic<bool>* helped;
    int self;
  };
  const auto task = [](const void* closure, int64_t, int64_t, int64_t worker) {
    const auto& [helped, self] = *static_cast<const Loop*>(closure);
    if (worker != 0) helped[self] = true;
    for (int tries = 0; worker == 0 && !(helped[0] && helped[1]) && tries < 10'000; ++tries)
      usleep(1000);
  };
  const Pool pool = make_pool(4);
  ASSERT_TRUE(runs_each_once(pool, 4, 100));
  std::array<std::atomic<bool>, 2> helped = {};
  const auto call = [&](int self) {
    const Loop loop{helped.data(), self};
    tw_pool_run(pool.get(), task, &loop, 8);
  };
  std::jthread other(call, 1);
  call(0);
  other.join();
  EXPECT_TRUE(helped[0] && helped[1]);
}

TEST(Pool, WorksAgainAfterAFork) {
#ifdef TILEWRIGHT_THREAD_SANITIZER
  GTEST_SKIP() << "the thread sanitizer forbids new threads after a fork";
#endif
  Pool pool = make_pool(3);
  ASSERT_TRUE(runs_each_once(pool, 3, 100));
  const pid_t child = fork();
  if (child == 0) {
    const bool works = runs_each_once(pool, 3, 100);
    pool.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Arena, KeepsItsMemoryUntilMoreIsNeeded) {
  TwArena arena = {};
  void* first = tw_arena_reserve(&arena, 2, 100'000);
  ASSERT_NE(first, nullptr);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first) % 64, 0);
  EXPECT_EQ(tw_arena_reserve(&arena, 2, 50), first);
  EXPECT_NE(tw_arena_reserve(&arena, 0, 50), first);
  EXPECT_EQ(tw_arena_reserve(&arena, 1, INT64_MAX), nullptr);
  tw_arena_release(&arena);
}

}  // namespace
}  // namespace tw::testing
