#include "ir/printer.h"

#include "helpers/scripts.h"

namespace tw::testing {
namespace {

TEST(Printer, PrintsAPlainScriptAsItWasWritten) {
  const std::string text = R"(@T.prim_func
def f(A_handle: T.handle, B: T.Buffer((4,), "float32"), scale: T.float32):
    n = T.int64()
    A = T.match_buffer(A_handle, (4, n), "float32")
    C = T.alloc_buffer((4,), "float32", scope="local")
    for i, k in T.grid(4, n):
        with T.block("C"):
            vi = T.axis.spatial(4, i)
            vk = T.axis.reduce(n, k)
            T.where(k < 9 and i != 2)
            with T.init():
                C[vi] = T.float32(0.0)
            C[vi] = C[vi] + A[vi, vk] * scale
    for i in T.parallel(1, 4, annotations={"unroll": 2}):
        x: T.float32 = T.sqrt(C[i - 1])
        if x < T.float32(0.1):
            B[i] = -x
        else:
            B[i] = T.Cast("float32", i)
)";
  EXPECT_EQ(to_script(parse_function(text)), text);
}

TEST(Printer, BracketsOnlyWhereNeeded) {
  const Var a = make_index_var("a");
  const Var b = make_index_var("b");
  EXPECT_EQ(to_script(a - b - (a - b)), "a - b - (a - b)");
  EXPECT_EQ(to_script((a + 1) * (b / 2) + a * b % 3), "(a + 1) * (b // 2) + a * b % 3");
  EXPECT_EQ(to_script(~(lt(a, b) | eq(a, 0)) & le(b, 1)), "not (a < b or a == 0) and b <= 1");
}

TEST(Printer, KeepsNamesApartAndLegal) {
  const Expr sum = product(
      {make_index_var("x"), make_index_var("x"), make_index_var("for"), make_index_var("0.rf")});
  EXPECT_EQ(to_script(sum), "x * x_1 * for_1 * _0_rf");
}

TEST(Printer, UnderlinesTheMarkedLoop) {
  const Function func = kernel("A: T.Buffer((2, 3))", "for i, j in T.grid(2, 3): A[i, j] = 0");
  EXPECT_THAT(to_script(func, func.body.as<For>()->body),
              ::testing::HasSubstr("        for j in range(3):\n        ^^^^^^^^^^^^^^^^^^\n"));
}

}  // namespace
}  // namespace tw::testing
