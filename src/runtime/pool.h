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

}  // extern "C"
