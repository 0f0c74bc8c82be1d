#include "runtime/cpus.h"

#include <sched.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

namespace {

/// Reads up to two numbers, and leaves alone those that are not there.
void read_numbers(const char* path, std::int64_t& first, std::int64_t& second) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return;
  [[maybe_unused]] const int found = std::fscanf(file, "%" SCNd64 " %" SCNd64, &first, &second);
  std::fclose(file);
}

/// The quota in whole CPUs, rounded up, or 0 if there is none.
std::int64_t cgroup_quota() {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota, quota);
  read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period, period);
  read_numbers("/sys/fs/cgroup/cpu.max", quota, period);
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

std::int64_t allowed_cpus() {
#ifdef CPU_COUNT
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  const std::int64_t online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? online : 1;
}

}  // namespace

std::int64_t tw_available_cpus() {
  const std::int64_t allowed = allowed_cpus();
  const std::int64_t quota = cgroup_quota();
  return quota > 0 && quota < allowed ? quota : allowed;
}
