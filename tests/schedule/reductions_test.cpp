#include "schedule/fixture.h"

namespace tw::testing {
namespace {

constexpr Values kWhole = Values::SmallWhole;

std::string argmax(const std::string& update) {
  return R"(
def argmax(A: T.Buffer((40, 11), "float32"), L: T.Buffer((40, 11), "int32"), I: T.Buffer((40,), "int32"), V: T.Buffer((40,), "float32")):
    for i, k in T.grid(40, 11):
        with T.block("best"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                I[vi] = -1
                V[vi] = T.min_value("float32"))" +
         update;
}

TEST(DecomposeReduction, HoistsTheInit) {
  for (const Expr& n : awkward_extents()) {
    Trial s(dense(n, 3, 5));
    const Loops k = s.split(s.loop("C", 2), {kInferred, 2});
    EXPECT_THAT(s.refusal([&] { s.decompose_reduction(s["C"], k[1]); }), HasSubstr("further out"));
    s.decompose_reduction(s["C"], s.split(s.loop("C", 0), {kInferred, 4})[1]);
    EXPECT_THAT(s.names(s.get_blocks()), ElementsAre("C_init", "C_update", "D"));
    EXPECT_EQ(s.loop("C_init", 1).var->name, "i0_1_init");
    EXPECT_TRUE(s.agrees());
  }
}

TEST(Rfactor, HandlesEveryReducerGuardAndAxis) {
  for (const Reducer reducer : {Reducer::Sum, Reducer::Product, Reducer::Min, Reducer::Max}) {
    for (const Expr& n : awkward_extents()) {
      for (const int width : {1, 3, 16}) {
        for (const int factor_axis : {0, -1}) {
          Trial s(row_reduction(reducer, 5, n));
          const Loops k = s.split(s.loop("B", 1), {kInferred, width});
          s.split(s.loop("B", 0), {kInferred, 2});
          s.rfactor(k[-factor_axis], factor_axis);
          EXPECT_EQ(s.writes(s["B_rf"])[0]->shape[1 + factor_axis], 5);
          EXPECT_TRUE(s.agrees(kWhole));
          s.cache_write(s["B_rf"], 0, "local");
          s.decompose_reduction(s["B_rf"], s.loop("B_rf", 2));
          EXPECT_TRUE(s.agrees(kWhole));
        }
      }
    }
  }
}

TEST(Rfactor, TakesTuplesAnyInitAndTheAccumulatorOnTheRight) {
  Trial s(R"(
def moments(A: T.Buffer((3, 5), "float32"), S: T.Buffer((), "float32"), Q: T.Buffer((), "float32")):
    for j, k in T.grid(3, 5):
        with T.block("sums"):
            vj, vk = T.axis.remap("RR", [j, k])
            with T.init():
                S[()] = T.float32(1)
                Q[()] = T.float32(0)
            S[()] = A[vj, vk] + S[()]
            Q[()] = Q[()] + A[vj, vk] * A[vj, vk]
)");
  const Loops k = s.split(s.fuse(s.get_loops(s["sums"])), {kInferred, 4});
  EXPECT_THAT(s.refusal([&] { s.rfactor(k[1], 1); }), HasSubstr("from -1 to 0"));
  s.rfactor(k[1], 0);
  EXPECT_EQ(s.writes(s["sums_rf"]).size(), 2);
  s.compute_at(s["sums_rf"], k[1]);
  EXPECT_TRUE(s.agrees(kWhole));
}

TEST(Rfactor, AcceptsAUnitLoopThatFeedsNothing) {
  Trial s(row_reduction(Reducer::Sum, 3, 5));
  EXPECT_THAT(s.refusal([&] { s.rfactor(s.loop("B", 0), 0); }),
              HasSubstr("over the reduction alone"));
  s.rfactor(s.add_unit_loop(s["B"]), 1);
  EXPECT_EQ(format_shape(s.writes(s["B_rf"])[0]->shape), "(3, 1)");
  EXPECT_TRUE(s.agrees());
}

TEST(Rfactor, KeepsTheWinnerOfATie) {
  const std::vector<std::string> updates = {R"(
            a: T.int32 = T.Select(V[vi] >= A[vi, vk], I[vi], L[vi, vk])
            b: T.float32 = T.Select(V[vi] >= A[vi, vk], V[vi], A[vi, vk])
            I[vi] = a
            V[vi] = b
)",
                                            R"(
            a: T.int32 = T.Select(V[vi] < A[vi, vk] or (V[vi] == A[vi, vk] and I[vi] < L[vi, vk]), I[vi], L[vi, vk])
            b: T.float32 = T.Select(V[vi] < A[vi, vk], V[vi], A[vi, vk])
            V[vi] = b
            I[vi] = a
)",
                                            R"(
            if A[vi, vk] >= V[vi]:
                I[vi] = vk
                V[vi] = A[vi, vk]
)",
                                            R"(
            I[vi] = T.Select(A[vi, vk] > V[vi], T.Cast("int32", vk), I[vi])
            V[vi] = T.max(V[vi], A[vi, vk])
)"};
  for (const std::string& update : updates) {
    for (const size_t part : {0, 1}) {
      std::string script = argmax(update);
      if (&update == &updates[1]) script.replace(script.find("min_value"), 3, "max");
      Trial s(script);
      s.rfactor(s.split(s.loop("best", 1), {kInferred, 4})[part], 1);
      EXPECT_EQ(s.writes(s["best_rf"]).size(), &update == updates.data() ? 3 : 2);
      EXPECT_TRUE(s.agrees(kWhole));
    }
  }
}

TEST(Rfactor, RefusesAnIndexThatDoesNotFollowTheValue) {
  Trial s(argmax(R"(
            V[vi] = T.max(V[vi], A[vi, vk])
            I[vi] = T.Select(A[vi, vk] > V[vi], L[vi, vk], I[vi])
)"));
  EXPECT_THAT(s.refusal([&] { s.rfactor(s.loop("best", 1), 0); }), HasSubstr("argmax or argmin"));
}

TEST(PadEinsum, RoundsEveryAxisUp) {
  for (const Expr& n : awkward_extents()) {
    Trial s(dense(n, 4, 5));
    EXPECT_THAT(s.refusal([&] { s.pad_einsum(s["C"], {4, 4}); }), HasSubstr("each of the 3 axes"));
    s.pad_einsum(s["C"], {4, 4, 4});
    EXPECT_THAT(s.names(s.get_blocks()), ElementsAre("A_pad", "B_pad", "C", "C_pad", "D"));
    EXPECT_THAT(to_script(s.get(s["C"]).body), Not(HasSubstr("if_then_else")));
    s.split(s.loop("C", 2), {kInferred, 4}, true, true);
    s.split(s.loop("C", 0), {kInferred, 4}, true, true);
    EXPECT_TRUE(s.agrees());
  }
}

TEST(PadEinsum, SerialisesAReductionThatGrowsFromOneTerm) {
  Trial s(dense(2, 2, 1));
  s.vectorize(s.loop("C", 2));
  s.pad_einsum(s["C"], {1, 1, 4});
  EXPECT_EQ(s.get(s.loop("C", 2)).kind, LoopKind::Serial);
  EXPECT_THAT(s.get(s["A_pad"]).axes_of(AxisKind::Reduce).size(), 0);
}

TEST(CacheWrite, RefusesAPieceOfAReductionThatMayBeEmpty) {
  const Var n = make_size_var("n");
  Trial s(row_reduction(Reducer::Sum, 2, n));
  s.loop_partition(s.loop("B", 1), {n / 2});
  EXPECT_THAT(s.refusal([&] { s.cache_write(s["B_i10"], 0, "local"); }),
              HasSubstr("start and end"));
}

TEST(PadEinsum, PadsWithWhatTheReducerIgnores) {
  for (const Reducer reducer : {Reducer::Product, Reducer::Min, Reducer::Max, Reducer::Sum}) {
    for (const bool is_bare : {true, false}) {
      const Buffer a("A", kFloat32, {20, 3});
      const Definition b =
          define_reduction("B", {20}, reducer, {3}, [&](const Exprs& at, const Exprs& k) {
            return is_bare ? a[{at[0], k[0]}] : a[{at[0], k[0]}] + 0.25;
          });
      Trial s(Function{"rows", {a, b.buffer}, b.nest});
      s.pad_einsum(s["B"], {1, 4});
      EXPECT_TRUE(s.agrees());
    }
  }
}

}  // namespace
}  // namespace tw::testing
