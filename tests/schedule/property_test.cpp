#include "helpers/backends.h"
#include "helpers/random_schedule.h"
#include "ir/printer.h"
#include "ir/traverse.h"

namespace tw::testing {
namespace {

/// Runs backwards every loop that claims independent iterations, so that a race changes the result.
Function with_parallel_loops_reversed(const Function& func) {
  return func.with_body(rewrite(func.body, [](const Stmt& stmt) {
    const For* loop = stmt.as<For>();
    if (loop == nullptr || (loop->kind != LoopKind::Parallel && loop->kind != LoopKind::Vectorized))
      return stmt;
    For reversed = *loop;
    reversed.body = substitute(
        loop->body, {{loop->var, loop->range.min * 2 + loop->range.extent - 1 - loop->var}});
    return make_stmt(std::move(reversed));
  }));
}

TEST(RandomSchedules, EachStepIsRefusedOrKeepsTheResult) {
  constexpr unsigned kQuickBatch = 300;
  const std::vector<unsigned> seeds = schedule_seeds(kQuickBatch);
  std::map<std::string, int> tried;
  std::map<std::string, int> accepted;
  for (const unsigned seed : seeds) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const RandomSchedule run(seed);
    Function before = run.original;
    for (const ScheduleStep& step : run.steps) {
      ++tried[step.primitive];
      if (!step.refusal.empty()) {
        EXPECT_FALSE(step.changed) << step.refusal;
        EXPECT_THAT(step.refusal, ::testing::HasSubstr("^^^"));
        continue;
      }
      ++accepted[step.primitive];
      const auto result = same_results(run.original, with_parallel_loops_reversed(step.func),
                                       run.sizes, step.values);
      EXPECT_TRUE(result) << step.primitive << " was applied to\n"
                          << to_script(before) << step.trace;
      if (!result) break;
      before = step.func;
    }
  }
  if (seeds.size() < kQuickBatch) return;
  int balance = 0;
  for (const auto& [primitive, count] : tried) {
    RecordProperty(primitive, fmt::format("{} of {}", accepted[primitive], count));
    EXPECT_GT(accepted[primitive] * 8, count) << primitive;
    balance += 3 * accepted[primitive] - 2 * count;
  }
  EXPECT_GT(balance, 0) << "fewer than two steps in three were accepted";
}

TEST(RandomSchedules, EachLoweringPassKeepsTheResult) {
  for (const unsigned seed : schedule_seeds(300)) {
    const RandomSchedule run(seed);
    const ScheduleStep& last = run.steps.back();
    EXPECT_TRUE(lowers_correctly(last.func, {run.original, run.sizes, last.values}))
        << "seed " << seed;
  }
}

TEST(RandomSchedules, MachineCodeGivesTheInterpretersResult) {
  for (const unsigned seed : schedule_seeds(150)) {
    const RandomSchedule run(seed);
    const ScheduleStep& last = run.steps.back();
    EXPECT_TRUE(compiles_correctly(last.func, {run.original, run.sizes, last.values}))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace tw::testing
