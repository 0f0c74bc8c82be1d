#include "helpers/scripts.h"

namespace tw::testing {
namespace {

Numbers run(const std::string& body) {
  return last_output(kernel("A: T.Buffer((2, 2)), B: T.Buffer((2,))", body),
                     {{1, 2, 3, 4}, {7, 7}});
}

auto running(const std::string& body) {
  return [=] { run(body); };
}

/// Sums `A[0, :]` onto 100, in a block with this header inside a loop over `k`.
double sum_with(const std::string& header) {
  return run("for k in range(2):\n    with T.block():\n      " + header +
             "\n      with T.init(): B[0] = 100\n      B[0] += A[0, k]")[0];
}

TEST(Interpreter, ChecksEachDimensionOfEachAccess) {
  EXPECT_THAT(running("B[0] = A[0, 2]"), fails_with("out of bounds: reading 'A' at (0, 2)"));
  EXPECT_THAT(running("B[-1] = 0"), fails_with("out of bounds: writing 'B'"));
  EXPECT_EQ(run("for i in range(2): B[i] = A[0, i + 1] if i < 1 else 9"), (Numbers{2, 9}));
}

TEST(Interpreter, RefusesToReadWhatWasNotWritten) {
  EXPECT_THAT(running("C = T.alloc_buffer((2,)); C[0] = 1; B[0] = C[1]"),
              fails_with("has not been written"));
  EXPECT_THAT(running(R"(
    for i in range(2):
      C = T.alloc_buffer((1,))
      if i == 0: C[0] = 1
      B[i] = C[0])"),
              fails_with("has not been written"));
}

TEST(Interpreter, InitFiresAtTheStartOfEveryReduceDomain) {
  EXPECT_EQ(sum_with("r = T.axis.reduce(2, k)"), 103);
  EXPECT_EQ(sum_with("r = T.axis.reduce((5, 7), k + 5)"), 103);
  EXPECT_EQ(sum_with("r = T.axis.reduce(2, 1 - k)"), 102);
  EXPECT_EQ(sum_with("r = T.axis.reduce(2, k); s = T.axis.reduce(2, 1)"), 10);
  EXPECT_EQ(sum_with("r = T.axis.spatial(2, k)"), 102);
  EXPECT_EQ(sum_with("r = T.axis.reduce(2, k); T.where(k == 1)"), 9);
}

TEST(Interpreter, HoldsAnAxisToItsDomain) {
  EXPECT_THAT([] { sum_with("r = T.axis.reduce(1, k)"); }, fails_with("outside its domain"));
}

TEST(Interpreter, ChecksItsArguments) {
  const Function func = kernel("A: T.Buffer(('n',)), B: T.Buffer((n + 1,))", "B[n] = n");
  const auto call = [&](DType type, int64_t length) {
    const Tensor out = Tensor::zeros(type, {length});
    interpret(func, {Tensor::zeros(kFloat32, {3}), out});
    return out.get<float>(3);
  };
  EXPECT_EQ(call(kFloat32, 4), 3);
  EXPECT_THAT([&] { call(kFloat32, 5); }, fails_with("argument 'B' must be"));
  EXPECT_THAT([&] { call(kInt32, 4); }, fails_with("argument 'B' must be"));
  EXPECT_THAT([&] { interpret(func, {}); }, fails_with("takes 2 arguments"));
}

}  // namespace
}  // namespace tw::testing
