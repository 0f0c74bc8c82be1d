#include "tilewright/kernels.h"

#include <gmock/gmock.h>

#include "tilewright/tools.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr const char* kRowSums = R"(
@T.prim_func
def row_sums(a: T.Buffer((2, 5)), gain: T.float32, out: T.Buffer((2,))):
    for i, k in T.grid(2, 5):
        with T.block("sum"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                out[vi] = 0.0
            out[vi] += a[vi, vk] * gain
)";

class KernelApi : public ::testing::Test {
 protected:
  std::vector<float> a = {1, 2, 3, 4, 5, 10, 20, 30, 40, 50};
  std::vector<float> out = {0, 0};
  Arguments arguments = {Array{"float32", {2, 5}, a.data()}, 2.0,
                         Array{"float32", {2}, out.data()}};
  PrimFunc func = parse(kRowSums);
};

TEST_F(KernelApi, InterpretsAndPrints) {
  interpret(func, arguments);
  EXPECT_THAT(out, ElementsAre(30, 300));
  EXPECT_TRUE(structural_equal(parse(func.script()), func));
}

TEST_F(KernelApi, CompilesWithConstants) {
  compile(func, {}, {{"a", std::get<Array>(arguments[0])}})({arguments[1], arguments[2]});
  EXPECT_THAT(out, ElementsAre(30, 300));
}

TEST_F(KernelApi, ChecksShowsAndProfiles) {
  EXPECT_EQ(check(func).outputs.at(0).name, "out");
  EXPECT_THAT(show(func, "llvm"), HasSubstr("define void @kernel_0("));
  const BenchOptions options = {.numbers = {{"gain", 2.0}}, .seconds = 0, .profile = true};
  EXPECT_EQ(bench(compile(func), options).at("run").kernels.size(), 1);
}

TEST_F(KernelApi, CompilesASchedule) {
  Schedule sch(func);
  const BlockRef sum = sch.get_block("sum");
  const LoopRef k = sch.get_loops(sum)[1];
  EXPECT_THAT([&] { sch.parallel(k); }, ThrowsMessage<ScheduleError>(HasSubstr("rfactor")));
  const BlockRef partial = sch.rfactor(sch.split(k, {std::nullopt, 2})[1], 1);
  sch.transform_layout(partial, "out_rf",
                       [](const std::vector<Index>& at) { return std::vector{at[1] * 2 + at[0]}; });
  EXPECT_THAT(sch.trace(), HasSubstr("sch.rfactor("));
  compile(sch)(arguments);
  EXPECT_THAT(out, ElementsAre(30, 300));
}

}  // namespace
}  // namespace tilewright
