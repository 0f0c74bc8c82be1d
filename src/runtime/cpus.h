#pragma once

#include <cstdint>

/// How many threads can run at once, going by the affinity mask and the cgroup's quota.
extern "C" std::int64_t tw_available_cpus();
