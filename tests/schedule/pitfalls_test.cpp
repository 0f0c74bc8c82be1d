// Faults that other compilers have had, each with the right value.

#include "schedule/fixture.h"

namespace tw::testing {
namespace {

/// The output of a function of an input that counts from 0. The interpreter and the machine code
/// must agree on it.
std::vector<double> run_on_counting(const Function& func) {
  const auto output = [&](bool is_compiled) {
    const Arguments arguments = random_arguments(func, {}, Values::SmallWhole);
    const auto& in = std::get<Tensor>(arguments.at(0));
    const auto& out = std::get<Tensor>(arguments.at(1));
    for (int64_t i = 0; i < in.size(); ++i)
      Scalar::of(in.type(), i).write(in.data() + i * in.type().bytes());
    is_compiled ? run_compiled(func, arguments) : interpret(func, arguments);
    std::vector<double> values(static_cast<size_t>(out.size()));
    for (int64_t i = 0; i < out.size(); ++i) {
      values[static_cast<size_t>(i)] =
          Scalar::read(out.type(), out.data() + i * out.type().bytes()).real();
    }
    return values;
  };
  std::vector<double> interpreted = output(false);
  EXPECT_EQ(output(true), interpreted);
  return interpreted;
}

/// B = first(A), then C = second(B), on vectors.
Function pipeline(const Buffer& a, const std::function<Expr(const Expr&)>& first,
                  const std::function<Expr(const Buffer&, const Expr&)>& second) {
  const Definition b = define("B", a->shape, [&](const Exprs& at) { return first(at[0]); });
  const Definition c =
      define("C", a->shape, [&](const Exprs& at) { return second(b.buffer, at[0]); });
  return {"pipeline", {a, c.buffer}, make_stmt(Seq{{b.buffer}, {b.nest, c.nest}})};
}

Function gather(int64_t size, const std::function<Expr(const Expr&)>& source) {
  const Buffer a("A", kFloat32, {size});
  return pipeline(
      a, [&](const Expr& i) { return a[{i}]; },
      [&](const Buffer& b, const Expr& i) { return b[{source(i)}]; });
}

TEST(SchedulePitfalls, RfactorLeavesAnInitWithNoReduction) {
  Trial s(row_reduction(Reducer::Sum, 1, 49));
  s.compute_inline(s.rfactor(s.split(s.loop("B", 1), {49, 1})[0], 0));
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(1176));
}

TEST(SchedulePitfalls, AnAssignmentIsNoReducer) {
  Trial s(R"(
def fill(y: T.Buffer((8,), "int32")):
    for r in range(8):
        with T.block("y"):
            vr = T.axis.reduce(8, r)
            y[vr] = 17 * vr + 8
)");
  EXPECT_THAT(s.refusal([&] { s.rfactor(s.loop("y", 0), 0); }), HasSubstr("not a reduction"));
}

TEST(SchedulePitfalls, AMovedInitKeepsItsGuard) {
  Trial s(row_reduction(Reducer::Sum, 5, 5));
  s.cache_write(s["B"], 0, "local");
  s.compute_at(s["B"], s.split(s.loop("B_local", 0), {kInferred, 4})[1]);
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(10, 35, 60, 85, 110));
}

TEST(SchedulePitfalls, ADecomposedInitKeepsItsGuard) {
  Trial s(row_reduction(Reducer::Sum, 1, 10));
  s.decompose_reduction(s["B"], s.split(s.loop("B", 0), {20, kInferred})[0]);
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(45));
}

TEST(SchedulePitfalls, ATailOverwritesNothing) {
  Trial s(gather(16, [](const Expr& i) { return i; }));
  const Loops outer = s.split(s.loop("C", 0), {kInferred, 2});
  const Loops inner = s.split(outer[1], {kInferred, 4});
  s.reorder({inner[1], inner[0], outer[0]});
  EXPECT_THAT(run_on_counting(s.func()),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

TEST(SchedulePitfalls, AReductionLoopMayNotRace) {
  Trial s(row_reduction(Reducer::Sum, 3, 8));
  EXPECT_THAT(s.refusal([&] { s.parallel(s.loop("B", 1)); }), HasSubstr("call rfactor"));
  EXPECT_THAT(s.refusal([&] { s.vectorize(s.loop("B", 1)); }), HasSubstr("call rfactor"));
}

TEST(SchedulePitfalls, InliningKeepsAGuard) {
  for (const bool forward : {true, false}) {
    Trial s(R"(
def head(A: T.Buffer((8,), "float32"), C: T.Buffer((8,), "float32")):
    B = T.alloc_buffer((8,), "float32")
    for i in range(8):
        with T.block("B"):
            v = T.axis.spatial(8, i)
            T.where(i < 7)
            B[v] = A[v + 1]
    for i in range(8):
        with T.block("C"):
            v = T.axis.spatial(8, i)
            T.where(i < 5)
            C[v] = B[v]
)");
    forward ? s.compute_inline(s["B"]) : s.reverse_compute_inline(s["C"]);
    EXPECT_TRUE(s.agrees());
    Trial symbolic(chain(make_size_var("n"), 2));
    for (const char* name : {"B", "C"}) symbolic.split(symbolic.loop(name, 0), {kInferred, 3});
    forward ? symbolic.compute_inline(symbolic["B"])
            : symbolic.reverse_compute_inline(symbolic["C"]);
    EXPECT_TRUE(symbolic.agrees());
  }
}

TEST(SchedulePitfalls, InliningKeepsTheWidthOfAProduct) {
  const Buffer a("A", kInt64, {3});
  Trial s(pipeline(
      a, [](const Expr&) { return make_const(kInt8, 127); },
      [&](const Buffer& b, const Expr& i) { return cast(kInt64, b[{i}] * b[{i}]) * a[{i}]; }));
  s.compute_inline(s["B"]);
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(0, 1, 2));
}

TEST(SchedulePitfalls, ATemporaryOutlivesTheIterationThatWroteIt) {
  Trial s(R"(
def lag(A: T.Buffer((4, 1), "float32"), C: T.Buffer((4, 1), "float32")):
    B = T.alloc_buffer((4, 1), "float32")
    for i in range(4):
        for j in range(1):
            with T.block("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj]
        for j in range(1):
            with T.block("C"):
                vi, vj = T.axis.remap("SS", [i, j])
                C[vi, vj] = B[T.max(vi - 1, 0), vj]
)");
  EXPECT_THAT(s.refusal([&] { s.compute_at(s["B"], s.loop("C", 1)); }), HasSubstr("outlives"));
  EXPECT_THAT(s.refusal([&] { s.parallel(s.loop("C", 0)); }), HasSubstr("would race"));
  s.cache_write(s["B"], 0, "local");
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(0, 0, 1, 2));
}

TEST(SchedulePitfalls, ARoundedUpQuotientDoesNotOverflow) {
  const Var n = make_size_var("n");
  Trial s(chain(n, 1));
  const LoopRef outer = s.split(s.loop("B", 0), {kInferred, 10})[0];
  EXPECT_EQ(evaluate(s.get(outer).range.extent, {{n, 24}}).integer(), 3);
}

TEST(SchedulePitfalls, TruncationIsNotFloor) {
  Trial s(gather(3, [](const Expr& i) { return make_op(Op::TruncDiv, {(i - 1) * 10 + 5, 10}); }));
  s.compute_inline(s["B"]);
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(0, 0, 1));
}

TEST(SchedulePitfalls, LanesWrapAroundAModulus) {
  Trial s(gather(12, [](const Expr& i) { return (i + 5) % 12; }));
  const Loops parts = s.split(s.loop("C", 0), {kInferred, 8});
  s.vectorize(parts[1]);
  s.compute_at(s["B"], parts[0]);
  EXPECT_THAT(run_on_counting(s.func()), ElementsAre(5, 6, 7, 8, 9, 10, 11, 0, 1, 2, 3, 4));
}

TEST(SchedulePitfalls, SizesKeepSixtyFourBits) {
  constexpr int64_t kSize = (int64_t{1} << 32) + 1;
  Trial s(chain(kSize, 1));
  EXPECT_EQ(s.writes(s.cache_read(s["B"], 0, "local"))[0].size(), kSize);
  EXPECT_EQ(s.get(s.split(s.loop("C", 0), {kInferred, 2})[0]).range.extent, kSize / 2 + 1);
}

}  // namespace
}  // namespace tw::testing
