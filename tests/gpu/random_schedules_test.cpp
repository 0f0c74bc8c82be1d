// Random schedules with bound loops and shared caches, on OpenCL.

#include <gtest/gtest.h>

#include "device/device.h"
#include "helpers/compiled.h"
#include "helpers/missing.h"
#include "helpers/random_program.h"
#include "helpers/random_schedule.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "lower/gpu/launch.h"
#include "lower/gpu/lower_gpu.h"
#include "rules/log.h"
#include "rules/patterns.h"

namespace tw::testing {
namespace {

/// The extent of the loops that are bound to the tag around the block, if there are any.
Expr extent_of_tag(const Schedule& sch, const BlockRef& block, const std::string& tag) {
  for (const LoopRef& loop : sch.get_loops(block)) {
    if (sch.get(loop).thread == tag) return sch.get(loop).range.extent;
  }
  return {};
}

/// Binds the inner part of a loop to threads. A reduce loop is as likely as any.
void bind_threads(Schedule& sch, const BlockRef& block, const LoopRef& loop, Dice& dice) {
  const std::string tag = dice.one_in(3) ? "threadIdx.y" : "threadIdx.x";
  const Expr taken = extent_of_tag(sch, block, tag);
  const Loops parts = sch.split(loop, {{}, taken ? taken : dice.between(2, 5)});
  if (dice.one_in(2)) sch.reorder({parts[1], parts[0]});
  sch.bind(parts[1], tag);
}

/// Stages an operand in shared memory, which the threads mostly fill together.
void share_operand(Schedule& sch, const BlockRef& block, const LoopRef& loop, Dice& dice) {
  const BlockRef copy =
      sch.cache_read(block, dice.below(sch.reads(block).size()), "shared", {block});
  sch.compute_at(copy, loop, true);
  const Loops own = own_loops(sch, copy);
  if (!own.empty() && !dice.one_in(5)) bind_threads(sch, copy, sch.fuse(own), dice);
}

/// Goes on from a random schedule as someone would who had a GPU in mind.
Schedule with_bindings(const Function& func, Dice& dice) {
  Schedule sch(func);
  constexpr int kSteps = 14;
  for (int step = 0; step < kSteps; ++step) {
    const BlockRef block = dice.pick(sch.get_blocks());
    const Loops loops = filter(sch.get_loops(block), [&](const LoopRef& loop) {
      return step > kSteps / 2 || sch.get(loop).thread.empty();
    });
    if (loops.empty()) continue;
    const LoopRef loop = dice.pick(loops);
    const bool is_bound = !sch.get(loop).thread.empty();
    Log().attempt(sch, "", "take a random step", [&] {
      if (step > kSteps / 2 && !sch.reads(block).empty() && (is_bound || dice.one_in(2))) {
        share_operand(sch, block, loop, dice);
      } else if (is_bound) {
        for (const BlockRef& producer : sch.get_producers(block)) sch.compute_at(producer, loop);
      } else if (dice.one_in(3) && sch.get(loops[0]).thread.empty()) {
        sch.bind(loops[0],
                 dice.pick<std::string>({"blockIdx.x", "blockIdx.x", "blockIdx.y", "vthread.x"}));
      } else {
        bind_threads(sch, block, loop, dice);
      }
    });
  }
  return sch;
}

class OnOpenCl : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      Device::open(*target.gpu);
    } catch (const Error& error) {
      TW_SKIP_FOR_LACK_OF(error.what());
    }
  }

  ::testing::AssertionResult runs_correctly(const Function& func, bool is_scheduled,
                                            const Verdict& verdict) const {
    try {
      const CompiledFunction kernel(func, target, {.is_scheduled = is_scheduled});
      return verdict.check([&](const Arguments& arguments) { kernel(arguments); })
             << "\n"
             << to_script(func);
    } catch (const Error& error) {
      return ::testing::AssertionFailure() << error.what() << "\n" << to_script(func);
    }
  }

  Target target = Target::named("opencl");
};

TEST_F(OnOpenCl, RandomBindingsAreRefusedOrKeepTheResult) {
  const std::vector<unsigned> seeds = schedule_seeds(12);
  size_t accepted = 0;
  size_t with_barriers = 0;
  for (const unsigned seed : seeds) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const RandomSchedule run(seed);
    Dice dice(seed);
    const Function func = with_bindings(run.steps[dice.below(run.steps.size())].func, dice).func();
    try {
      bool has_barrier = false;
      walk(lower_for_gpu(func, *target.gpu).func.body,
           [&](const Stmt& stmt) { has_barrier |= is_barrier(stmt); });
      with_barriers += has_barrier ? 1 : 0;
    } catch (const Error& refusal) {
      RecordProperty(fmt::format("refusal_{}", seed), refusal.what());
      continue;
    }
    ++accepted;
    EXPECT_TRUE(runs_correctly(func, true, {run.original, run.sizes, Values::SmallWhole}));
  }
  RecordProperty("accepted", fmt::format("{}, of which {} have barriers", accepted, with_barriers));
  if (seeds.size() < 10) return;
  EXPECT_GT(accepted * 2, seeds.size());
  EXPECT_GT(with_barriers * 3, accepted);
}

TEST_F(OnOpenCl, TheRulesKeepTheResultOfRandomPrograms) {
  for (const unsigned seed : schedule_seeds(4)) {
    Dice dice(seed);
    const auto [func, sizes] = random_program(dice, 300);
    EXPECT_TRUE(runs_correctly(func, false, {func, sizes, Values::SmallWhole})) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tw::testing

// PoCL never frees its compiler's passes. LeakSanitizer looks this function up by name.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __lsan_default_suppressions() {
  return "leak:libpocl";
}
