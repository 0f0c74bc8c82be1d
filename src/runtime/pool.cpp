#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>

#include "runtime/float_mode.h"

namespace {

using std::int64_t;
using std::uint64_t;

constexpr int kCacheLine = 64;
constexpr int64_t kChunksPerWorker = 16;
/// How many callers can have help at once.
constexpr int kJobs = 8;
/// Waiting goes from spinning to yielding to sleeping.
constexpr int kSpins = 1024;
constexpr int64_t kYieldNanoseconds = 500'000;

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

/// A worker's part of a job. It takes chunks from the front, so that it keeps the same rows from
/// one kernel to the next; others steal from the back.
struct alignas(kCacheLine) Share {
  /// The first chunk left in the low half, and one past the last in the high half.
  std::atomic<uint64_t> range = 0;

  /// Returns the chunk, or -1 if there is none.
  int64_t claim(bool front) {
    uint64_t left = range.load(std::memory_order_relaxed);
    while (true) {
      const uint64_t first = left & UINT32_MAX;
      const uint64_t end = left >> 32;
      if (first == end) return -1;
      const uint64_t rest = front ? left + 1 : left - (uint64_t{1} << 32);
      if (range.compare_exchange_weak(left, rest, std::memory_order_acquire)) {
        return static_cast<int64_t>(front ? first : end - 1);
      }
    }
  }
};

/// One parallel loop. A worker reads the loop only while it holds one of its chunks, so the loop
/// cannot change under it.
struct PoolJob {
  Share* shares = nullptr;
  int64_t share_count = 0;

  alignas(kCacheLine) TwTask task = nullptr;
  const void* closure = nullptr;
  int64_t count = 0;
  int64_t chunks = 0;
  alignas(kCacheLine) std::atomic<int64_t> chunks_done = 0;

  void deal(int64_t workers) {
    chunks = count < workers * kChunksPerWorker ? count : workers * kChunksPerWorker;
    chunks_done.store(0, std::memory_order_relaxed);
    const auto edge = [&](int64_t at) {
      return static_cast<uint64_t>((at * chunks + workers - 1) / workers);
    };
    for (int64_t i = 0; i < workers; ++i)
      shares[i].range.store(edge(i) | edge(i + 1) << 32, std::memory_order_release);
  }

  void work(int64_t self) {
    int64_t done = 0;
    for (int64_t step = 0; step < share_count; ++step) {
      Share& share = shares[(self + step) % share_count];
      for (int64_t chunk = 0; (chunk = share.claim(step == 0)) >= 0; ++done) {
        task(closure, chunk * count / chunks, (chunk + 1) * count / chunks, self);
      }
    }
    if (done > 0) chunks_done.fetch_add(done, std::memory_order_release);
  }

  bool is_done() const { return chunks_done.load(std::memory_order_acquire) == chunks; }
};

struct Worker {
  TwPool* pool = nullptr;
  pthread_t thread = {};
  bool started = false;
};

/// The pool's load is the number of its callers in these units, and a bit for each job in use.
constexpr int64_t kCaller = int64_t{1} << kJobs;

}  // namespace

struct TwPool {
  Worker* workers = nullptr;
  int64_t size = 0;
  /// The values of `fork_count` for which a caller began to start the threads, and finished.
  std::atomic<int64_t> starting_in = -1;
  std::atomic<int64_t> started_in = -1;
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_cond_t wake = PTHREAD_COND_INITIALIZER;

  alignas(kCacheLine) std::atomic<uint64_t> generation = 0;
  std::atomic<int64_t> load = 0;
  std::atomic<int> sleepers = 0;
  std::atomic<bool> stopping = false;
  PoolJob jobs[kJobs];

  /// Each caller after the first takes the place of a worker, so that CPUs are not overbooked.
  int64_t team_size(int64_t at_load) const { return size + 1 - at_load / kCaller; }

  /// Workers start on different jobs.
  void help(int64_t self) {
    const int64_t now = load.load(std::memory_order_relaxed);
    if (self >= team_size(now)) return;
    int in_use[kJobs];
    int count = 0;
    for (int job = 0; job < kJobs; ++job) {
      if ((now >> job & 1) != 0) in_use[count++] = job;
    }
    for (int step = 0; step < count; ++step) jobs[in_use[(self + step) % count]].work(self);
  }

  void serve(int64_t self) {
    const tw::DefaultFloatMode mode;
    for (uint64_t seen = generation; !stopping; seen = generation) {
      help(self);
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

  /// Forgets what the threads of a parent process were doing. A thread that cannot be started is
  /// simply absent.
  void start_threads() {
    pthread_mutex_init(&mutex, nullptr);
    pthread_cond_init(&wake, nullptr);
    sleepers = 0;
    load = 0;
    for (int64_t i = 0; i < kJobs * size; ++i) jobs[0].shares[i].range = 0;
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
  }

  /// False while another caller is starting them.
  bool has_threads() {
    const int64_t forks = fork_count;
    if (started_in == forks) return true;
    if (starting_in.exchange(forks) == forks) return false;
    start_threads();
    started_in = forks;
    return true;
  }

  void run(TwTask task, const void* closure, int64_t count) {
    int64_t before = load;
    int64_t job_bit = 0;
    do {
      job_bit = team_size(before + kCaller) > 1 ? ~before & (before + 1) & (kCaller - 1) : 0;
    } while (!load.compare_exchange_weak(before, before + kCaller + job_bit));
    if (job_bit == 0) {
      task(closure, 0, count, 0);
    } else {
      PoolJob& job = jobs[__builtin_ctzll(static_cast<uint64_t>(job_bit))];
      job.task = task;
      job.closure = closure;
      job.count = count;
      job.deal(team_size(before + kCaller));
      announce();
      job.work(0);
      while (!wait_briefly([&] { return job.is_done(); })) sched_yield();
    }
    load -= kCaller + job_bit;
  }
};

TwPool* tw_pool_create(int64_t workers) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, [] { ++fork_count; }); });
  static_assert(sizeof(Worker) <= sizeof(Share));
  void* memory = std::aligned_alloc(
      kCacheLine, sizeof(TwPool) + static_cast<size_t>(workers) * (kJobs + 1) * sizeof(Share));
  if (memory == nullptr) return nullptr;
  auto* pool = new (memory) TwPool;
  auto* shares = reinterpret_cast<Share*>(pool + 1);
  for (PoolJob& job : pool->jobs) {
    job.shares = shares;
    job.share_count = workers;
    for (int64_t i = 0; i < workers; ++i) new (shares++) Share;
  }
  pool->workers = reinterpret_cast<Worker*>(shares);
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
  if (count > 1 && pool->size > 1 && pool->has_threads()) {
    pool->run(task, closure, count);
  } else {
    task(closure, 0, count, 0);
  }
}

void tw_team_run(const TwTeam* team, int64_t workers, TwTask task, const void* closure,
                 int64_t count) {
  constexpr int64_t kLargestTeam = 256;
  if (count == 1 || (count > 1 && workers == 1)) task(closure, 0, count, 0);
  if (count <= 1 || workers == 1) return;
  alignas(Share) char room[kLargestTeam * sizeof(Share)];
  struct TeamJob {
    PoolJob job;
    const TwTeam* team;
  } shared{{reinterpret_cast<Share*>(room), workers < kLargestTeam ? workers : kLargestTeam, task,
            closure, count},
           team};
  PoolJob& job = shared.job;
  for (int64_t i = 0; i < job.share_count; ++i) new (job.shares + i) Share;
  job.deal(job.share_count);
  const auto work = [](void* argument) {
    const tw::DefaultFloatMode mode;
    auto& own = *static_cast<TeamJob*>(argument);
    own.job.work(own.team->own_number());
  };
  team->run(work, &shared, static_cast<unsigned>(job.share_count), 0);
}
