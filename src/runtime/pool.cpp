#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>

namespace {

using std::int64_t;
using std::uint64_t;

constexpr int kCacheLine = 64;
constexpr int64_t kChunksPerWorker = 16;
/// Waiting goes from spinning to yielding to sleeping.
constexpr int kSpins = 1024;
constexpr int64_t kYieldNanoseconds = 500'000;

/// A worker and its share of the current job. It takes chunks from the front, so that it keeps the
/// same rows from one kernel to the next; others steal from the back.
struct alignas(kCacheLine) Worker {
  /// The first chunk left in the low half, and one past the last in the high half.
  std::atomic<uint64_t> share = 0;
  TwPool* pool = nullptr;
  pthread_t thread = {};
  bool started = false;
};

std::atomic<int64_t> fork_count = 0;

void pause_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

int64_t nanoseconds() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

template <class Condition>
bool wait_briefly(const Condition& holds) {
  for (int i = 0; i < kSpins; ++i) {
    if (holds()) return true;
    pause_briefly();
  }
  for (const int64_t deadline = nanoseconds() + kYieldNanoseconds; nanoseconds() < deadline;) {
    if (holds()) return true;
    sched_yield();
  }
  return holds();
}

/// Returns the chunk, or -1 if the share is empty.
int64_t claim(Worker& from, bool front) {
  uint64_t share = from.share.load(std::memory_order_relaxed);
  while (true) {
    const uint64_t first = share & UINT32_MAX;
    const uint64_t end = share >> 32;
    if (first == end) return -1;
    const uint64_t rest = front ? share + 1 : share - (uint64_t{1} << 32);
    if (from.share.compare_exchange_weak(share, rest, std::memory_order_acquire)) {
      return static_cast<int64_t>(front ? first : end - 1);
    }
  }
}

}  // namespace

struct TwPool {
  Worker* workers = nullptr;
  int64_t size = 0;
  /// The value of `fork_count` for which the threads were started, or -1.
  std::atomic<int64_t> started_in = -1;
  /// One more than `fork_count` while a job runs, so that a fork cannot leave the pool taken.
  std::atomic<int64_t> taken = 0;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

  // A worker reads the job only while it holds one of its chunks, so the job cannot change.
  alignas(kCacheLine) std::atomic<uint64_t> generation = 0;
  TwTask task = nullptr;
  const void* closure = nullptr;
  int64_t count = 0;
  int64_t chunks = 0;
  std::atomic<int> sleepers = 0;
  std::atomic<bool> stopping = false;
  alignas(kCacheLine) std::atomic<int64_t> chunks_done = 0;

  void work(int64_t self) {
    int64_t done = 0;
    for (int64_t step = 0; step < size; ++step) {
      Worker& owner = workers[(self + step) % size];
      for (int64_t chunk = 0; (chunk = claim(owner, step == 0)) >= 0; ++done) {
        task(closure, chunk * count / chunks, (chunk + 1) * count / chunks, self);
      }
    }
    if (done > 0) chunks_done.fetch_add(done, std::memory_order_release);
  }

  void serve(int64_t self) {
    for (uint64_t seen = generation; !stopping; seen = generation) {
      work(self);
      const auto has_news = [&] { return generation != seen; };
      if (wait_briefly(has_news)) continue;
      pthread_mutex_lock(&mutex);
      ++sleepers;
      while (!has_news()) pthread_cond_wait(&wake, &mutex);
      --sleepers;
      pthread_mutex_unlock(&mutex);
    }
  }

  void announce() {
    ++generation;
    if (sleepers == 0) return;
    pthread_mutex_lock(&mutex);
    pthread_cond_broadcast(&wake);
    pthread_mutex_unlock(&mutex);
  }

  /// A thread that cannot be started is simply absent.
  void start_threads() {
    pthread_mutex_init(&mutex, nullptr);
    pthread_cond_init(&wake, nullptr);
    sleepers = 0;
    for (int64_t i = 0; i < size; ++i) workers[i].share = 0;
    const auto enter = [](void* argument) -> void* {
      auto* worker = static_cast<Worker*>(argument);
      worker->pool->serve(worker - worker->pool->workers);
      return nullptr;
    };
    // Signals are for the application's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (int64_t i = 1; i < size; ++i) {
      workers[i].started = pthread_create(&workers[i].thread, nullptr, enter, &workers[i]) == 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    started_in = fork_count.load();
  }
};

TwPool* tw_pool_create(int64_t workers) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { ++fork_count; }); });
  void* memory = std::aligned_alloc(kCacheLine,
                                    sizeof(TwPool) + static_cast<size_t>(workers) * sizeof(Worker));
  if (memory == nullptr) return nullptr;
  auto* pool = new (memory) TwPool;
  pool->workers = reinterpret_cast<Worker*>(pool + 1);
  pool->size = workers;
  for (int64_t i = 0; i < workers; ++i) new (&pool->workers[i]) Worker{.pool = pool};
  return pool;
}

void tw_pool_destroy(TwPool* pool) {
  if (pool != nullptr && pool->started_in == fork_count) {
    pool->stopping = true;
    pool->announce();
    for (int64_t i = 1; i < pool->size; ++i) {
      if (pool->workers[i].started) pthread_join(pool->workers[i].thread, nullptr);
    }
  }
  std::free(pool);
}

void tw_pool_run(TwPool* pool, TwTask task, const void* closure, int64_t count) {
  if (count <= 0) return;
  const int64_t ticket = fork_count + 1;
  if (count == 1 || pool->size == 1 || pool->taken.exchange(ticket) == ticket) {
    task(closure, 0, count, 0);
    return;
  }
  if (pool->started_in != fork_count) pool->start_threads();
  const int64_t most = pool->size * kChunksPerWorker;
  const int64_t chunks = count < most ? count : most;
  pool->task = task;
  pool->closure = closure;
  pool->count = count;
  pool->chunks = chunks;
  pool->chunks_done.store(0, std::memory_order_relaxed);
  for (int64_t i = 0; i < pool->size; ++i) {
    const auto edge = [&](int64_t at) {
      return static_cast<uint64_t>((at * chunks + pool->size - 1) / pool->size);
    };
    pool->workers[i].share.store(edge(i) | edge(i + 1) << 32, std::memory_order_release);
  }
  pool->announce();
  pool->work(0);
  const auto finished = [&] { return pool->chunks_done.load(std::memory_order_acquire) == chunks; };
  while (!wait_briefly(finished)) sched_yield();
  pool->taken.store(0, std::memory_order_release);
}
