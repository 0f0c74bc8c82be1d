#include "engine/tuned.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "engine/engine.h"
#include "helpers/scripts.h"
#include "support/files.h"
#include "support/scratch_folder.h"

namespace tw::testing {
namespace {

class StoredSettings : public ::testing::Test {
 protected:
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs yet.
  StoredSettings() {
    setenv("TILEWRIGHT_CACHE", (folder / "cache").c_str(), 1);
    setenv("TILEWRIGHT_CACHE_MB", "100", 1);
  }
  ~StoredSettings() override { setenv("TILEWRIGHT_CACHE_MB", "0", 1); }
  // NOLINTEND(concurrency-mt-unsafe)

  std::string exported_code() const {
    export_to(source, options, folder / "export", {.name = "f"});
    return std::string(map_file(folder / "export/libtw_f.a").view);
  }

  ScratchFolder folder;
  Options options{.threads = 2};
  KernelSource source{kernel("A: T.Buffer((64, 64)), C: T.Buffer((64, 64))",
                             "for i, j, k in T.grid(64, 64, 64): C[i, j] += A[i, k] * A[k, j]")};
};

TEST_F(StoredSettings, ReachLaterBuildsWithAsManyThreadsAndExports) {
  const std::string untuned = exported_code();
  const Target target = make_target(options);
  const Build build = build_program(source.graph(options), target, {.last = Phase::Planning});
  const std::string key = build.module.kernels.at(0).problem.key();

  store_settings(target, {{key, {{"vectors", 1}}}});
  EXPECT_THAT(show(source, options, "why"), ::testing::HasSubstr("tuned: vectors=1"));
  EXPECT_THAT(show(source, {.threads = 3}, "why"), ::testing::Not(::testing::HasSubstr("tuned")));
  EXPECT_TRUE(exported_code() != untuned);

  store_settings(target, {{key, {}}});
  EXPECT_TRUE(exported_code() == untuned);
}

}  // namespace
}  // namespace tw::testing
