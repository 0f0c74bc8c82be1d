// Exports link this, so it keeps to functions that every version of glibc spells alike.

#include "runtime/cpus.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace {

using std::int64_t;

constexpr int kTextBytes = 4096;

/// The start of a file, which is empty if the file cannot be read.
struct FileText {
  char text[kTextBytes] = {};

  FileText(const char* folder, const char* name) {
    char path[2 * kTextBytes];
    std::snprintf(path, sizeof(path), "%s/%s", folder, name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    if (read(file, text, sizeof(text) - 1) < 0) text[0] = '\0';
    close(file);
  }
};

/// Anything but a whole number, such as "max" or "-1", is 0.
int64_t number_at(const char* text) {
  int64_t number = 0;
  for (; *text >= '0' && *text <= '9' && number < INT64_MAX / 100; ++text)
    number = number * 10 + (*text - '0');
  return number;
}

int64_t tighter(int64_t a, int64_t b) { return a == 0 || (b != 0 && b < a) ? b : a; }

int64_t whole_cpus(int64_t quota, int64_t period) {
  return period > 0 ? (quota + period - 1) / period : 0;
}

/// Reads the files of both versions of cgroups.
int64_t quota_in(const char* folder) {
  const FileText limit(folder, "cpu.max");
  if (const char* space = std::strchr(limit.text, ' '))
    return whole_cpus(number_at(limit.text), number_at(space + 1));
  return whole_cpus(number_at(FileText(folder, "cpu.cfs_quota_us").text),
                    number_at(FileText(folder, "cpu.cfs_period_us").text));
}

/// `marker` comes just before the group's path in /proc/self/cgroup. In a container, the mount may
/// start below the path's root, so each folder up to the mount is tried.
int64_t quota_along(const char* root, const char* mount, const char* marker) {
  const FileText groups(root, "proc/self/cgroup");
  const char* found = std::strstr(groups.text, marker);
  const char* path = found != nullptr ? found + std::strlen(marker) : "";
  int64_t quota = 0;
  for (int length = static_cast<int>(std::strcspn(path, "\n")); length >= 0; --length) {
    if (length > 0 && path[length] != '/' && path[length] != '\n' && path[length] != '\0') continue;
    char folder[kTextBytes];
    std::snprintf(folder, sizeof(folder), "%s/sys/fs/cgroup%s%.*s", root, mount, length, path);
    quota = tighter(quota, quota_in(folder));
  }
  return quota;
}

int64_t allowed_cpus() {
#ifdef CPU_COUNT
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
#endif
  const int64_t online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? online : 1;
}

}  // namespace

int64_t tw_cgroup_quota(const char* root) {
  return tighter(quota_along(root, "", "0::"), tighter(quota_along(root, "/cpu", ":cpu,cpuacct:"),
                                                       quota_along(root, "/cpu", ":cpu:")));
}

int64_t tw_available_cpus() {
  return tighter(tighter(allowed_cpus(), tw_cgroup_quota("")), kTwMaxThreads);
}
