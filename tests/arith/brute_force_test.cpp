// Every claim of the index arithmetic, checked on random expressions at every point.

#include <random>

#include "arith/region.h"
#include "arith/solve.h"
#include "helpers/values.h"
#include "ir/printer.h"

namespace tw::testing {
namespace {

constexpr int kTrials = 1500;

/// Three nested loops, the last of a symbolic extent, and random expressions over them.
class Space {
 public:
  explicit Space(int seed, bool is_extreme = false)
      : random_(static_cast<unsigned>(seed)), is_extreme_(is_extreme) {
    loops = {{.var = make_index_var("i"), .range = {pick(-2, 1), pick(1, 5)}},
             {.var = make_index_var("j"), .range = {0, pick(1, 6)}},
             {.var = make_index_var("k"), .range = {0, n}}};
    for (const For& loop : loops) context.bind(loop.var, loop.range);
  }

  int pick(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  /// In an extreme space, often near a power of two or an end of int64.
  Expr constant(int low, int high) {
    if (!is_extreme_ || pick(0, 1) == 0) return pick(low, high);
    const std::array<uint64_t, 9> large = {1ULL << 31, 1ULL << 32, 1ULL << 46,
                                           1ULL << 58, 1ULL << 60, 1ULL << 61,
                                           1ULL << 62, 1ULL << 63, 6364136223846793005};
    const uint64_t near =
        large.at(static_cast<size_t>(pick(0, 8))) + static_cast<uint64_t>(pick(-2, 2));
    return static_cast<int64_t>(pick(0, 2) == 0 ? -near : near);
  }

  Expr index(int depth) {
    if (depth == 0) {
      const int choice = pick(0, 5);
      if (choice < 3) return loops[static_cast<size_t>(choice)].var;
      return choice == 3 ? n : constant(-6, 12);
    }
    const Expr a = index(depth - 1);
    const Expr divisor = pick(0, 4) == 0 ? index(0) : constant(2, 8);
    switch (pick(0, 11)) {
      case 0: return a - index(depth - 1);
      case 1: return a * index(0);
      case 2:
      case 3: return a / divisor;
      case 4:
      case 5: return a % divisor;
      case 6: return make_op(pick(0, 1) == 0 ? Op::Min : Op::Max, {a, index(depth - 1)});
      case 7: return make_op(pick(0, 1) == 0 ? Op::TruncDiv : Op::TruncMod, {a, divisor});
      case 8: return select(test(depth - 1), a, index(depth - 1));
      default: return a * divisor + index(depth - 1);
    }
  }

  Expr test(int depth) {
    const std::array ops = {Op::Lt, Op::Le, Op::Lt, Op::Eq, Op::Ne};
    return make_op(ops.at(static_cast<size_t>(pick(0, 4))), {index(depth), index(pick(0, depth))});
  }

  std::vector<Sizes> points() const {
    std::vector<Sizes> all = {{{n, 1}}, {{n, 2}}, {{n, 5}}};
    for (const For& loop : loops) {
      for (Sizes point : std::exchange(all, {})) {
        for (int64_t step = 0; step < at(loop.range.extent, point); ++step) {
          point[loop.var] = at(loop.range.min, point) + step;
          all.push_back(point);
        }
      }
    }
    return all;
  }

  static int64_t at(const Expr& e, const Sizes& point) { return evaluate(e, point).integer(); }

  Var n = make_size_var("n");
  std::vector<For> loops;
  Analyzer context;

 private:
  std::mt19937 random_;
  bool is_extreme_;
};

void check_values_and_bounds(int trials, bool is_extreme) {
  int changed = 0;
  for (int seed = 0; seed < trials; ++seed) {
    Space space(seed, is_extreme);
    const Expr fact = seed % 2 == 0 ? space.test(1) : true;
    const Analyzer context = space.context.assuming(fact);
    const Expr e = seed % 3 == 0 ? cast(kIndex, space.test(2)) : space.index(3);
    const Expr simple = context.simplify(e);
    const Bounds bounds = context.bounds(e);
    changed += simple->weight < e->weight ? 1 : 0;
    for (const Sizes& point : space.points()) {
      if (Space::at(fact, point) == 0) continue;
      const int64_t value = Space::at(e, point);
      ASSERT_TRUE(Space::at(simple, point) == value && (!bounds.has_low() || bounds.low <= value) &&
                  value <= bounds.high)
          << "seed " << seed << ": " << to_script(e) << " became " << to_script(simple);
    }
  }
  EXPECT_GT(changed, trials / (is_extreme ? 4 : 2));
}

TEST(BruteForce, SimplifiedExpressionsKeepTheirValuesAndBounds) {
  check_values_and_bounds(kTrials, false);
}

TEST(BruteForce, ExtremeConstantsWrapAsTheMachineDoes) {
  check_values_and_bounds(4 * kTrials, true);
}

TEST(BruteForce, RelaxedIntervalsHoldEveryValue) {
  int bounded = 0;
  for (int seed = 0; seed < kTrials; ++seed) {
    Space space(seed);
    const Expr e = space.index(2);
    Analyzer outer;
    outer.bind(space.loops[0].var, space.loops[0].range);
    const std::optional<Interval> side = relax(e, slice(space.loops, 1), outer);
    if (!side) continue;
    ++bounded;
    const Expr holds = le(side->min, e) & le(e, side->max) & le(side->max - side->min, side->span);
    for (const Sizes& point : space.points()) {
      ASSERT_EQ(Space::at(holds, point), 1) << "seed " << seed << ": " << to_script(e);
    }
  }
  EXPECT_GT(bounded, kTrials / 2);
}

TEST(BruteForce, SolutionsRecoverTheLoops) {
  size_t recovered = 0;
  for (int seed = 0; seed < kTrials; ++seed) {
    Space space(seed);
    const Expr flat = space.index(2);
    const int divisor = space.pick(2, 6);
    const Exprs indices = {flat / divisor, flat % divisor, space.index(1)};
    const Exprs unknowns = map(space.loops, [](const For& loop) { return loop.var; });
    for (const auto& [var, value] : solve(indices, indices, unknowns, space.context)) {
      ++recovered;
      for (const Sizes& point : space.points()) {
        ASSERT_EQ(Space::at(value, point), point.at(var))
            << "seed " << seed << ": " << to_script(flat);
      }
    }
  }
  EXPECT_GT(recovered, kTrials / 2);
}

TEST(NormalForm, SplitAfterFuseCancels) {
  const Var h = make_size_var("h");
  const Var w = make_size_var("w");
  const Var m = make_index_var("m");
  for (const Exprs& shape : {Exprs{5, 7, 3}, Exprs{4, h, w}, Exprs{h, w + 2, 3}}) {
    Analyzer context;
    context.assume(lt(0, h));
    context.bind(m, {0, product(shape)});
    const Exprs indices = context.simplify(unflatten_index(m, shape));
    EXPECT_EQ(to_script(context.simplify(flatten_index(indices, shape))), "m");
  }
}

TEST(NormalForm, LeavesWrappingDataAlone) {
  const Var x = make_value_var("x", kInt64);
  EXPECT_EQ(to_script(Analyzer().simplify(x * 4 / 4)), "x * 4 // 4");
}

}  // namespace
}  // namespace tw::testing
