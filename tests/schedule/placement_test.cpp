#include "schedule/fixture.h"

namespace tw::testing {
namespace {

const std::string kBlur = R"(
def blur(A: T.Buffer((9,), "float32"), C: T.Buffer((9,), "float32")):
    B = T.alloc_buffer((11,), "float32")
    for i in range(11):
        with T.block("B"):
            v = T.axis.spatial(11, i)
            B[v] = T.if_then_else(1 <= v and v < 10, A[v - 1], T.float32(0))
    for i in range(9):
        with T.block("C"):
            v = T.axis.spatial(9, i)
            C[v] = B[v] + B[v + 2]
)";

std::vector<Buffer> allocated_in(const Trial& s, const LoopRef& loop) {
  return as_seq(s.get(loop).body).buffers;
}

TEST(ComputeAt, MovesTheBufferAndCanGoDeeper) {
  for (const Expr& n : awkward_extents()) {
    Trial s(chain(n, 5));
    const Loops rows = s.split(s.loop("C", 0), {kInferred, 4});
    s.compute_at(s["B"], rows[0]);
    EXPECT_EQ(allocated_in(s, rows[0]).size(), 1);
    EXPECT_EQ(to_script(s.get(s["B"]).predicate), "i0_0 * 4 + ax0 < " + to_script(n));
    EXPECT_TRUE(s.agrees());
    s.compute_at(s["B"], rows[1], true);
    EXPECT_EQ(s.get_loops(s["B"]).size(), 4);
    EXPECT_EQ(to_script(s.get(s["B"]).predicate), "i0_0 * 4 + i0_1 + ax0 < " + to_script(n));
    EXPECT_TRUE(s.agrees());
    EXPECT_THAT(s.refusal([&] { s.compute_at(s["B"], rows[0]); }), HasSubstr("already holds"));
    EXPECT_THAT(s.refusal([&] { s.compute_at(s["C"], rows[0]); }), HasSubstr("cache_write"));
  }
}

TEST(ComputeAt, RecomputesTheHalo) {
  Trial s(kBlur);
  s.compute_at(s["B"], s.split(s.loop("C", 0), {kInferred, 4})[0]);
  EXPECT_EQ(s.get(s.loop("B", 1)).range.extent, 6);
  EXPECT_TRUE(s.agrees());
}

TEST(ComputeAt, PlacesByIndex) {
  for (const int index : {-1, -2, 0, 1}) {
    Trial s(dense(3, 4, 5));
    const LoopRef i = s.loop("C", 0);
    s.compute_at(s.cache_read(s["C"], 0, "local"), i);
    const BlockRef b = s.cache_read(s["C"], 1, "local");
    EXPECT_THAT(s.refusal([&] { s.compute_at(b, i, false, 2); }), HasSubstr("from 0 to 1"));
    s.compute_at(b, i, false, index);
    EXPECT_EQ(index_of(s.get_child_blocks(i), b), std::abs(index) % 2);
    EXPECT_TRUE(s.agrees());
  }
}

TEST(ReverseComputeAt, FusesAnEpilogueIntoTiles) {
  for (const Expr& n : awkward_extents()) {
    Trial s(dense(n, 6, 5));
    const Loops i = s.split(s.loop("C", 0), {kInferred, 3});
    const Loops j = s.split(s.loop("C", 2), {kInferred, 4});
    const LoopRef k = s.loop("C", 4);
    s.reorder({j[0], k, i[1], j[1]});
    EXPECT_THAT(s.refusal([&] { s.reverse_compute_at(s["D"], k); }),
                HasSubstr("outside the reduction"));
    const LoopRef tile = s.fuse({i[0], j[0]});
    s.reverse_compute_at(s["D"], tile);
    EXPECT_EQ(s.get(s.loop("D", 1)).range.extent, 3);
    EXPECT_EQ(conjuncts(s.get(s["D"]).predicate).size(), 2) << s.text();
    EXPECT_EQ(allocated_in(s, tile).size(), 1);
    s.parallel(tile);
    s.decompose_reduction(s["C"], k);
    EXPECT_TRUE(s.agrees());
  }
}

TEST(ReverseComputeAt, RefusesAConsumerThatLooksAhead) {
  Trial s(kBlur);
  EXPECT_THAT(s.refusal([&] { s.reverse_compute_at(s["C"], s.loop("B", 0)); }),
              HasSubstr("use compute_at on the producer"));
  EXPECT_THAT(s.refusal([&] { s.reverse_compute_inline(s["C"]); }),
              HasSubstr("Use compute_inline"));
}

TEST(Inline, WorksInBothDirections) {
  for (const bool forward : {true, false}) {
    for (const Expr& n : awkward_extents()) {
      Trial s(chain(n, 5));
      s.split(s.loop("B", 0), {kInferred, 3});
      s.transform_layout(s["B"], {true, 0},
                         [](const Exprs& at) { return Exprs{at[1] / 2, at[0], at[1] % 2}; });
      forward ? s.compute_inline(s["B"]) : s.reverse_compute_inline(s["C"]);
      EXPECT_THAT(s.names(s.get_blocks()), ElementsAre(forward ? "C" : "B"));
      EXPECT_THAT(s.text(), Not(HasSubstr("alloc_buffer")));
      EXPECT_TRUE(s.agrees());
    }
  }
  Trial s(dense(3, 4, 5));
  EXPECT_THAT(s.refusal([&] { s.compute_inline(s["C"]); }), HasSubstr("is a reduction"));
  EXPECT_THAT(s.refusal([&] { s.reverse_compute_inline(s["D"]); }),
              HasSubstr("reverse_compute_at"));
}

TEST(Caches, WrapATiledBlock) {
  for (const Expr& n : awkward_extents()) {
    Trial s(dense(n, 6, 5));
    const LoopRef tile = s.split(s.loop("C", 0), {kInferred, 4})[0];
    s.compute_at(s.cache_read(s["C"], 0, "shared"), tile);
    s.reverse_compute_at(s.cache_write(s["C"], 0, "local"), tile);
    s.cache_read(s["C"], 0, "local");
    EXPECT_THAT(s.names(s.get_child_blocks(tile)),
                ElementsAre("A_shared", "A_shared_local", "C", "C_local"));
    EXPECT_TRUE(s.agrees());
    EXPECT_THAT(s.refusal([&] { s.cache_read(s["C"], 2, "local"); }), HasSubstr("reads 2 buffers"));
    EXPECT_THAT(s.refusal([&] { s.cache_read(s["C"], 1, "local", {s["D"]}); }),
                HasSubstr("Leave it out"));
  }
}

TEST(CacheWrite, CopiesOnlyWhatWasWritten) {
  Trial s(R"(
def part(A: T.Buffer((9,), "float32"), B: T.Buffer((20,), "float32"), n: T.int64):
    for i, repeat in T.grid(9, n - 1):
        with T.block("B"):
            v = T.axis.spatial(9, i)
            T.where(i != 4)
            B[2 * v + 1] = A[v]
)");
  s.cache_write(s["B"], 0, "local");
  EXPECT_TRUE(s.agrees());
}

TEST(CacheWrite, ServesListedConsumers) {
  Trial s(chain(3, 5));
  s.cache_write(s["B"], 0, "local", {s["C"]});
  EXPECT_EQ(s.reads(s["C"])[0]->name, "B_local");
  EXPECT_TRUE(s.agrees());
}

TEST(ReindexCacheRead, PacksPanels) {
  Trial s(dense(3, 7, 5));
  EXPECT_THAT(s.refusal([&] {
    s.reindex_cache_read(s["C"], 1, "packed", [](const Exprs& v) { return Exprs{v[1]}; });
  }),
              HasSubstr("apart"));
  s.reindex_cache_read(s["C"], 1, "packed",
                       [](const Exprs& v) { return Exprs{v[1] / 4, v[2], v[1] % 4}; });
  EXPECT_EQ(format_shape(s.writes(s["B_packed"])[0]->shape), "(2, 5, 4)");
  EXPECT_TRUE(s.agrees());
}

TEST(DecomposePadding, LeavesTheInteriorWithoutATest) {
  Trial s(kBlur);
  EXPECT_THAT(s.refusal([&] { s.decompose_padding(s["C"], s.loop("C", 0)); }),
              HasSubstr("if_then_else"));
  const BlockRef fill = s.decompose_padding(s["B"], s.loop("B", 0));
  EXPECT_EQ(s.get(fill).name, "B_pad_const");
  EXPECT_EQ(s.get(s.loop("B", 0)).range.extent, 9);
  EXPECT_TRUE(is_true(s.get(s["B"]).predicate));
  EXPECT_TRUE(s.agrees());
}

TEST(TransformLayout, FillsTheGapsOfAnOutput) {
  Trial s(chain(1, 3));
  EXPECT_THAT(s.refusal([&] {
    s.transform_layout(s["C"], {true, 0}, [](const Exprs& at) { return Exprs{at[1] / 2}; });
  }),
              HasSubstr("a place of its own"));
  s.transform_layout(
      s["C"], s.find_buffer(s["C"], "C"),
      [](const Exprs& at) { return Exprs{at[1] % 2, at[1] / 2}; }, -9);
  EXPECT_THAT(s.names(s.get_blocks()), ElementsAre("B", "C", "buffer_C_padding"));
  const Tensor a = Tensor::zeros(kFloat32, {1, 3});
  const Tensor c = Tensor::zeros(kFloat32, {2, 2});
  for (int i = 0; i < 3; ++i) a.set<float>(i, i);
  interpret(s.func(), {a, c});
  EXPECT_THAT(map(Dims{0, 1, 2, 3}, [&](int64_t i) { return c.get<float>(i); }),
              ElementsAre(1, 5, 3, -9));
}

TEST(TransformBlockLayout, RenumbersTheAxes) {
  Trial s(dense(3, 8, 5));
  EXPECT_THAT(s.refusal([&] {
    s.transform_block_layout(s["C"], [](const Exprs& v) { return Exprs{v[0] * 5 + v[2], v[1]}; });
  }),
              HasSubstr("mixes"));
  s.transform_block_layout(s["C"], [](const Exprs& v) { return Exprs{v[0] * 8 + v[1], v[2]}; });
  EXPECT_EQ(s.get(s.loop("C", 0)).range.extent, 24);
  EXPECT_TRUE(s.agrees());
}

TEST(StorageAlign, PadsTheShape) {
  for (const Expr& n : awkward_extents()) {
    Trial s(chain(3, n));
    s.storage_align(s["B"], 0, 0, 8, 1);
    s.set_scope(s["B"], 0, "shared");
    const Buffer b = s.writes(s["B"])[0];
    EXPECT_EQ(b->name, "B_shared");
    EXPECT_EQ(evaluate(b->shape[1], n.as_int() ? Sizes() : Sizes{{n, 7}}).integer(), 9);
    EXPECT_TRUE(s.agrees());
    EXPECT_THAT(s.refusal([&] { s.storage_align(s["C"], 0, 0, 8, 1); }),
                HasSubstr("is a parameter"));
    EXPECT_THAT(s.refusal([&] { s.storage_align(s["B"], 0, 1, 8, 1); }),
                HasSubstr("before the last"));
  }
}

}  // namespace
}  // namespace tw::testing
