#pragma once

#include "runtime/abi.h"
#include "runtime/library/tw_mymodel.h"

namespace tw::library {

/// Runs all `count` iterations on the caller's pool, as one job per thread. Any one job can finish
/// them alone.
void run_on_foreign_pool(const TwOptions& options, TwTask task, const void* closure, int64_t count);

}  // namespace tw::library
