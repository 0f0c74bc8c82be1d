#pragma once

#include <cstdint>

inline constexpr std::int64_t kTwMaxThreads = 1024;

extern "C" {

/// How many threads can run at once, going by the affinity mask and the cgroup's quota.
std::int64_t tw_available_cpus();

/// The tightest quota of this process's cgroup and those above it, in whole CPUs rounded up, or 0
/// if there is none. `root` is the folder that holds `proc` and `sys`.
std::int64_t tw_cgroup_quota(const char* root);

}  // extern "C"
