#pragma once

#include "runtime/abi.h"

extern "C" {

struct TwPool;

/// A pool in which the caller counts as one of the `workers`. The others start on first use, and
/// again in the child of a fork. Returns null when memory runs out.
TwPool* tw_pool_create(std::int64_t workers);
void tw_pool_destroy(TwPool* pool);

/// Runs all `count` iterations. The caller takes whatever nobody else does, so this never waits for
/// a thread that has not come. Callers at the same time share the workers.
void tw_pool_run(TwPool* pool, TwTask task, const void* closure, std::int64_t count);

/// The threads of another library's OpenMP, by its `GOMP_parallel` and its `omp_get_thread_num`.
struct TwTeam {
  void (*run)(void (*work)(void*), void* argument, unsigned threads, unsigned flags);
  int (*own_number)();
};

/// The same as `tw_pool_run` on up to that many of them. Two pools in one process would take turns
/// to spin on the CPUs that the other needs.
void tw_team_run(const TwTeam* team, std::int64_t workers, TwTask task, const void* closure,
                 std::int64_t count);

}  // extern "C"
