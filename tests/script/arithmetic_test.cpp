// Precedence, the mixing of types, and the functions that the parser composes.

#include <cmath>

#include "helpers/scripts.h"

namespace tw::testing {
namespace {

/// Evaluates a formula in `x`, a value of this type, and the loop variable `i`, which is 3.
double value_of(const std::string& formula, const std::string& type = "float32", double x = 0) {
  return last_output(kernel("X: T.Buffer((), '" + type + "'), Y: T.Buffer((), 'float64')",
                            "for i in range(3, 4): x = X[()]; Y[()] = " + formula),
                     {{x}})[0];
}

TEST(ScriptArithmetic, FollowsPython) {
  for (const auto& [formula, expected] :
       std::map<std::string, double>{{"1 / 2", 0.5},
                                     {"-2 ** 2 + 2 ** 3 ** 2", 508},
                                     {"2 ** -1", 0.5},
                                     {"0x10 + 0b11 + 1_000 + 1e1", 1029},
                                     {"(i - 10) // 2", -4},
                                     {"(i - 10) % 2", 1},
                                     {"T.truncdiv(i - 10, 2) * 10 + T.truncmod(i - 10, 2)", -31},
                                     {"T.ceildiv(7, i)", 3},
                                     {"-7.5 % 2", 0.5},
                                     {"1 << i + 1 | 1", 17},
                                     {"~i & 6 ^ 1", 5},
                                     {"i ** 3", 27},
                                     {"T.pow(i * 0.5, 3.0)", 3.375},
                                     {"5 > i >= 3", 1},
                                     {"not i > 2 or i == 4 and True", 0},
                                     {"1 if i < 3 else 2 if i < 4 else 3", 2},
                                     {"max(1, i, 2) + abs(-i) + min(1, 4) / 2", 6.5},
                                     {"i.astype('float32') / 2", 1.5},
                                     {"T.min_value('float16')", -65504},
                                     {"T.max_value('uint8')", 255},
                                     {"T.float32('-inf')", -INFINITY},
                                     {"T.reinterpret('float32', 0x3f800000)", 1}}) {
    EXPECT_EQ(value_of(formula), expected) << formula;
  }
}

TEST(ScriptArithmetic, MixesTypesAsTvmDoes) {
  EXPECT_EQ(value_of("x + 1", "int8", 127), 128);
  EXPECT_EQ(value_of("x + T.int8(1)", "int8", 127), -128);
  EXPECT_EQ(value_of("x << 4 >> 4", "int8", 0x1F), -1);
  EXPECT_EQ(value_of("x << i", "int8", 100), 800);
  EXPECT_EQ(value_of("x & 0x1FF", "int8", -1), 511);
  EXPECT_EQ(value_of("x * 2.0", "float16", 60000), 120000);
  EXPECT_EQ(value_of("x * 0.1", "float64", 1), 0.1);
  EXPECT_EQ(value_of("x * 0.1", "float32", 1), 0.1F);
  EXPECT_EQ(value_of("x == 0.1", "float16", 0.1), 1);
  EXPECT_EQ(value_of("x < 300", "int8", 100), 1);
  EXPECT_EQ(value_of("x < 2.5", "int32", 2), 1);
  EXPECT_EQ(value_of("(x > 0) * 2.5", "int32", 2), 2.5);
}

TEST(ScriptArithmetic, AnIndexTakesItsDeclaredTypeBesideData) {
  EXPECT_EQ(value_of("x + i", "int32", 2147483647), -2147483646);
  EXPECT_EQ(value_of("x + T.int64(i)", "int32", 2147483647), 2147483650);
  EXPECT_EQ(value_of("x - i", "uint32", 1), 4294967294);
  EXPECT_EQ(value_of("x - i", "uint8", 1), -2);
  EXPECT_EQ(value_of("i * 1000000000"), 3e9);
}

TEST(ScriptArithmetic, ComposedFunctionsMatchTheCLibrary) {
  const std::map<std::string, double (*)(double)> functions = {
      {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"exp2", std::exp2},
      {"exp10", [](double x) { return std::pow(10, x); }},
      {"log2", std::log2},
      {"log10", std::log10},
      {"log1p", std::log1p},
      {"sinh", std::sinh},
      {"cosh", std::cosh}};
  for (const auto& [name, reference] : functions) {
    for (const float x : {1e-10F, 0.3F, 1.0F, 7.25F, 30.0F}) {
      const double expected = reference(x);
      EXPECT_NEAR(value_of("T." + name + "(x)", "float32", x), expected, 4e-7 * std::abs(expected))
          << name << " of " << x;
    }
  }
}

TEST(ScriptArithmetic, ComposedFunctionsKeepTheirSpecialValues) {
  for (int power = -60; power <= 60; ++power) {
    EXPECT_EQ(value_of("T.log2(x)", "float32", std::ldexp(1, power)), power);
    EXPECT_EQ(value_of("T.exp2(x)", "float32", power), std::ldexp(1, power));
  }
  EXPECT_EQ(value_of("T.exp2(x)", "float32", -INFINITY), 0);
  EXPECT_EQ(value_of("T.log2(x)", "float32", 0), -INFINITY);
  EXPECT_EQ(value_of("T.log1p(x)", "float32", INFINITY), INFINITY);
  const std::string kinds = "T.isnan(x) * 100 + T.isinf(x) * 10 + T.isfinite(x)";
  EXPECT_EQ(value_of(kinds, "float32", NAN), 100);
  EXPECT_EQ(value_of(kinds, "float32", -INFINITY), 10);
  EXPECT_EQ(value_of(kinds, "float32", 2), 1);
}

}  // namespace
}  // namespace tw::testing
