#include "helpers/backends.h"
#include "helpers/random_schedule.h"
#include "ir/printer.h"
#include "rules/rules.h"

namespace tw::testing {
namespace {

/// Long enough for whole register tiles with a tail, and for factored reductions.
constexpr int kLongestExtent = 300;

TEST(RandomPrograms, TheRulesKeepTheResultAndGiveTheSameBitsOnEveryCpu) {
  for (const unsigned seed : schedule_seeds(12)) {
    Dice dice(seed);
    const auto [func, sizes] = random_program(dice, kLongestExtent);
    SCOPED_TRACE(fmt::format("seed {}\n{}", seed, to_script(func)));
    std::vector<Function> versions;
    for (const char* name : {"x86-64-v3", "x86-64-v4", "aarch64"}) {
      Target target = Target::named(name);
      target.threads = dice.between(1, 3);
      versions.push_back(auto_schedule(func, target).sch.func());
    }
    const Function chosen = dice.pick(versions);
    EXPECT_TRUE(lowers_correctly(chosen, {func, sizes, Values::SmallWhole}));
    const Verdict bits(chosen, sizes, Values::Fractions);
    for (const Function& version : versions) EXPECT_TRUE(compiles_correctly(version, bits));
  }
}

}  // namespace
}  // namespace tw::testing
