#include "schedule/fixture.h"

namespace tw::testing {
namespace {

/// Tiles C by 2 x 2 x 2, and returns the outermost loop of a tile.
LoopRef tile(Trial& s) {
  const auto parts =
      map(s.get_loops(s["C"]), [&](const LoopRef& loop) { return s.split(loop, {kInferred, 2}); });
  s.reorder({parts[0][0], parts[1][0], parts[2][0], parts[0][1], parts[1][1], parts[2][1]});
  return parts[0][1];
}

void register_outer_products() {
  const std::string head = R"(@T.prim_func
def mma(X: T.Buffer((2, 2), "float32"), Y: T.Buffer((2, 2), "float32"), Z: T.Buffer((2, 2), "float32")):)";
  register_intrinsic("mma", parse_function(head + R"(
    with T.block("root"):
        for i, j, k in T.grid(2, 2, 2):
            with T.block("update"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                Z[vi, vj] = Z[vi, vj] + X[vi, vk] * Y[vk, vj]
)"),
                     parse_function(head + R"(
    for row in T.unroll(2):
        for lane in T.vectorized(2):
            Z[row, lane] = Z[row, lane] + X[row, 1] * Y[1, lane] + X[row, 0] * Y[0, lane]
)"));
}

TEST(Blockize, LiftsTheInitAndKeepsGuards) {
  for (const Expr& n : awkward_extents()) {
    Trial s(dense(n, 4, 5));
    const BlockRef outer = s.blockize(tile(s));
    EXPECT_EQ(s.get(outer).name, "C_o");
    EXPECT_THAT(s.names(s.get_child_blocks(outer)), ElementsAre("C_init", "C"));
    EXPECT_EQ(s.get(outer).axes[1].domain.extent, 2);
    EXPECT_EQ(s.get_loops(s["C"]).size(), 3);
    EXPECT_TRUE(s.agrees());
  }
}

TEST(Blockize, RefusesBindingsThatDoNotSeparate) {
  Trial s(chain(3, 5));
  const Loops parts = s.split(s.fuse(s.get_loops(s["B"])), {kInferred, 3});
  EXPECT_THAT(s.refusal([&] { s.blockize(parts[1]); }), HasSubstr("Split each loop on its own"));
}

TEST(Blockize, GroupsNeighbours) {
  Trial s(chain(3, 5));
  const BlockRef copy = s.cache_write(s["B"], 0, "local");
  EXPECT_THAT(s.refusal([&] { s.blockize({s["B"], s["C"]}); }), HasSubstr("List it too"));
  s.blockize({s["B"], copy});
  EXPECT_THAT(s.names(s.get_child_blocks()), ElementsAre("outer_B_B_local_", "C"));
  EXPECT_TRUE(s.agrees());
}

TEST(Tensorize, InlinesTheImplementation) {
  register_outer_products();
  for (const Expr& n : awkward_extents()) {
    Trial s(dense(n, 3, 5));
    s.pad_einsum(s["C"], {2, 2, 2});
    s.tensorize(tile(s), "mma");
    EXPECT_THAT(s.text(), HasSubstr("for lane in T.vectorized(2)"));
    EXPECT_THAT(s.trace(), HasSubstr(R"(, "mma"))"));
    EXPECT_THAT(s.trace(), Not(HasSubstr("blockize")));
    EXPECT_TRUE(s.agrees(Values::SmallWhole));
  }
}

TEST(Tensorize, TakesSizesFromTheLoops) {
  const std::string head = R"(@T.prim_func
def scale(x: T.handle, y: T.handle, factor: T.float32):
    n = T.int64()
    X = T.match_buffer(x, (n,), "float32")
    Y = T.match_buffer(y, (n,), "float32")
    for i in range(n):
)";
  register_intrinsic("scale", parse_function(head + "        Y[i] = X[i] * factor\n"),
                     parse_function(head + "        Y[n - 1 - i] = factor * X[n - 1 - i]\n"));
  for (const Expr& n : awkward_extents()) {
    Trial s(chain(3, n));
    EXPECT_THAT(s.refusal([&] { s.tensorize(s.loop("C", 1), "scale"); }),
                HasSubstr("X[i] * factor"));
    s.tensorize(s.blockize(s.loop("B", 1)), "scale");
    EXPECT_THAT(s.text(), HasSubstr("T.float32(2.0) * A["));
    EXPECT_TRUE(s.agrees());
  }
}

TEST(Tensorize, RefusesWhatDiffers) {
  register_outer_products();
  Trial s(dense(3, 4, 4));
  const LoopRef uneven = tile(s);
  EXPECT_THAT(s.refusal([&] { s.tensorize(uneven, "mma"); }), HasSubstr("where the program has"));
  EXPECT_THAT(s.refusal([&] { s.tensorize(uneven, "dot"); }), HasSubstr("Register it first"));
  Trial swapped(dense(4, 4, 4));
  swapped.transform_layout(swapped["C"], {false, 1},
                           [](const Exprs& at) { return Exprs{at[1], at[0]}; });
  const LoopRef transposed = tile(swapped);
  EXPECT_THAT(swapped.refusal([&] { swapped.tensorize(transposed, "mma"); }), HasSubstr("Y[k, j]"));
  EXPECT_THAT([] { register_intrinsic("odd", chain(2, 2), chain(2, 3)); },
              fails_with("same parameters"));
}

}  // namespace
}  // namespace tw::testing
