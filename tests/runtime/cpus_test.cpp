#include "runtime/cpus.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <map>

#include "support/files.h"
#include "support/scratch_folder.h"

namespace tw::testing {
namespace {

/// `limits` are files below /sys/fs/cgroup.
int64_t quota_with(const std::string& groups, const std::map<std::string, std::string>& limits) {
  const ScratchFolder root;
  const auto put = [&](const std::filesystem::path& name, const std::string& text) {
    write_files(root / name.parent_path(), {{name.filename(), {Bytes::copy_of(text)}}});
  };
  put("proc/self/cgroup", groups);
  for (const auto& [name, text] : limits) put("sys/fs/cgroup/" + name, text);
  return tw_cgroup_quota(root.path().c_str());
}

TEST(CgroupQuota, IsZeroWithoutALimit) {
  EXPECT_EQ(quota_with("", {}), 0);
  EXPECT_EQ(quota_with("0::/\n", {{"cpu.max", "max 100000\n"}}), 0);
  EXPECT_EQ(quota_with("3:cpu,cpuacct:/\n",
                       {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
            0);
}

TEST(CgroupQuota, RoundsUp) {
  EXPECT_EQ(quota_with("0::/\n", {{"cpu.max", "250000 100000\n"}}), 3);
  EXPECT_EQ(quota_with("0::/\n", {{"cpu.max", "10000 100000\n"}}), 1);
}

TEST(CgroupQuota, IsTheTightestAboveTheProcess) {
  EXPECT_EQ(quota_with("0::/pod/service/worker\n", {{"pod/cpu.max", "800000 100000\n"},
                                                    {"pod/service/cpu.max", "400000 100000\n"},
                                                    {"pod/service/worker/cpu.max", "max 100000\n"},
                                                    {"pod/serv/cpu.max", "100000 100000\n"}}),
            4);
}

TEST(CgroupQuota, ReadsTheFirstVersionInAContainer) {
  EXPECT_EQ(
      quota_with("4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n",
                 {{"cpu/cpu.cfs_quota_us", "200000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}),
      2);
}

}  // namespace
}  // namespace tw::testing
