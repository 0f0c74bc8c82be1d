#include "ir/equality.h"

#include "helpers/scripts.h"
#include "ir/traverse.h"

namespace tw::testing {
namespace {

const std::string kText = kernel_text("A: T.Buffer((4, 4)), B: T.Buffer((4, 4))", R"(
  C = T.alloc_buffer((5,), scope="local")
  for p, q in T.grid(4, 4):
    with T.block("sum"):
      i, k = T.axis.remap("SR", [p, q])
      T.where(q < 3)
      T.block_attr({"key": 1})
      with T.init(): C[i] = 0.0
      C[i] = C[i] + A[i, k]
  for p in T.unroll(4): B[p, 0] = C[p])");

Function edited(const std::string& from, const std::string& to) {
  return parse_function(std::string(kText).replace(kText.find(from), from.size(), to));
}

TEST(StructuralEquality, IgnoresNamesAndIdentities) {
  const Function func = parse_function(kText);
  for (const Function& other : {edited("def f", "def g"), edited("sum", "total"),
                                func.with_body(fresh_copy(func.body, "_copy"))}) {
    EXPECT_TRUE(structural_equal(func, other));
    EXPECT_EQ(structural_hash(func), structural_hash(other));
  }
}

TEST(StructuralEquality, SeesEveryOtherDifference) {
  const Function func = parse_function(kText);
  for (const auto& [from, to] : std::map<std::string, std::string>{{"(5,)", "(6,)"},
                                                                   {"local", "shared"},
                                                                   {"grid(4, 4)", "grid(4, 3)"},
                                                                   {"SR", "SS"},
                                                                   {"[p, q]", "[q, p]"},
                                                                   {"q < 3", "q <= 3"},
                                                                   {": 1}", ": 2}"},
                                                                   {"0.0", "-0.0"},
                                                                   {"A[i, k]", "B[i, k]"},
                                                                   {"[i, k]", "[k, i]"},
                                                                   {"unroll", "parallel"},
                                                                   {"with T.init(): ", ""}}) {
    const Function other = edited(from, to);
    EXPECT_FALSE(structural_equal(func, other)) << to;
    EXPECT_NE(structural_hash(func), structural_hash(other)) << to;
  }
}

}  // namespace
}  // namespace tw::testing
