#include "schedule/fixture.h"

namespace tw::testing {
namespace {

TEST(Queries, FollowBlocksAndBuffers) {
  Trial s(dense(4, 4, 4));
  EXPECT_THAT(s.names(s.get_child_blocks()), ElementsAre("C", "D"));
  EXPECT_THAT(s.names(s.get_child_blocks(s.loop("D", 0))), ElementsAre("D"));
  EXPECT_THAT(s.names(s.get_output_blocks()), ElementsAre("D"));
  EXPECT_THAT(s.names(s.get_producers(s["D"])), ElementsAre("C"));
  EXPECT_THAT(s.names(s.get_consumers(s["C"])), ElementsAre("D"));
  EXPECT_EQ(s.find_buffer(s["C"], "B").index, 1);
  EXPECT_TRUE(s.find_buffer(s["C"], "C").is_write);
  EXPECT_THAT(s.refusal([&] { s.get_block("E"); }), HasSubstr("The blocks are: C, D"));
  EXPECT_THAT(s.refusal([&] { s.find_buffer(s["D"], "A"); }), HasSubstr("It uses: C, D"));
}

TEST(Split, GuardsTheTailAndUndoesFuse) {
  for (const Expr& n : awkward_extents()) {
    Trial s(chain(n, 5));
    const Loops parts = s.split(s.fuse(s.get_loops(s["B"])), {kInferred, 4});
    EXPECT_EQ(parts[1].var->name, "i0_i1_fused_1");
    EXPECT_THAT(s.text(), HasSubstr("T.where("));
    EXPECT_TRUE(s.agrees());
  }
}

TEST(Split, RefusesBadFactorsAndMarksTheLoop) {
  Trial s(chain(7, 5));
  const LoopRef i = s.loop("B", 0);
  EXPECT_THAT(s.refusal([&] { s.split(i, {2, 3}); }),
              HasSubstr("for i0 in range(7):\n    ^^^^^^^^^^^^^^^^^^^\n"));
  EXPECT_THAT(s.refusal([&] { s.split(i, {kInferred, 0}); }), HasSubstr("not positive"));
  EXPECT_THAT(s.refusal([&] { s.split(i, {INT64_MAX, INT64_MAX}); }), HasSubstr("too large"));
  EXPECT_THAT(s.refusal([&] { s.split(i, {kInferred, make_size_var("m") + 1}); }),
              HasSubstr("not defined"));
  EXPECT_THAT(s.refusal([&] { s.split(i, {kInferred, 2}, true, true); }),
              HasSubstr("Allow predication"));
  s.split(i, {kInferred, 2});
  EXPECT_THAT(s.refusal([&] { s.unroll(i); }), HasSubstr("no longer exists"));
}

TEST(Split, DropsUnitLoopsFromBindingsOnRequest) {
  for (const bool preserve : {true, false}) {
    Trial s(chain(7, 5));
    const Loops parts = s.split(s.loop("B", 0), {1, kInferred}, preserve);
    EXPECT_EQ(uses(s.get(s["B"]).axes[0].binding, parts[0].var), preserve);
  }
}

TEST(Reorder, KeepsATrueDependenceInOrder) {
  Trial s(R"(
def skew(A: T.Buffer((6, 6), "float32")):
    for i, j in T.grid(5, 5):
        with T.block("A"):
            vi, vj = T.axis.remap("SS", [i, j])
            A[vi + 1, vj] = A[vi, vj + 1] + 1.0
)");
  EXPECT_THAT(s.refusal([&] { s.reorder({s.loop("A", 1), s.loop("A", 0)}); }),
              HasSubstr("must keep their order"));
  EXPECT_THAT(s.refusal([&] { s.parallel(s.loop("A", 0)); }), HasSubstr("would race"));
}

TEST(AddUnitLoop, WrapsABlockOrALoop) {
  Trial s(chain(3, 5));
  const LoopRef inner = s.add_unit_loop(s["B"]);
  const LoopRef outer = s.add_unit_loop(s.loop("B", 0));
  EXPECT_EQ(s.loop("B", 0), outer);
  EXPECT_EQ(s.loop("B", 3), inner);
  EXPECT_TRUE(s.agrees());
}

TEST(LoopPartition, MakesNamedPieces) {
  Trial s(row_reduction(Reducer::Sum, 3, 9));
  const LoopRef k = s.loop("B", 1);
  EXPECT_THAT(s.refusal([&] { s.loop_partition(k, {4, 5}); }), HasSubstr("less than the extent 9"));
  const Loops pieces = s.loop_partition(k, {2, 3});
  EXPECT_THAT(s.names(s.get_child_blocks(s["B_i1_common"])),
              ElementsAre("B_i10_partition", "B_i11_partition", "B_i12_partition"));
  EXPECT_EQ(s.loop("B_i12", 0), pieces[2]);
  EXPECT_THAT(s.text(), HasSubstr("for i12 in range(5, 9)"));
  s.split(pieces[2], {kInferred, 3});
  EXPECT_TRUE(s.agrees());
}

TEST(LoopPartition, PeelsASymbolicTail) {
  const Var n = make_size_var("n");
  Trial s(chain(n, 2));
  s.split(s.loop_partition(s.loop("C", 0), {n / 4 * 4})[0], {kInferred, 4});
  EXPECT_THAT(s.text(), Not(HasSubstr("T.where")));
  EXPECT_TRUE(s.agrees());
}

TEST(Bind, LetsOnlyAThreadGroupReduce) {
  Trial s(dense(3, 3, 5));
  s.bind(s.loop("C", 0), "blockIdx.x");
  EXPECT_THAT(s.refusal([&] { s.bind(s.loop("C", 1), "blockIdx.x"); }), HasSubstr("Fuse the two"));
  EXPECT_THAT(s.refusal([&] { s.bind(s.loop("C", 2), "blockIdx.y"); }), HasSubstr("rfactor"));
  EXPECT_THAT(s.refusal([&] { s.bind(s.loop("C", 2), "lane"); }), HasSubstr("threadIdx.z"));
  s.bind(s.loop("C", 2), "threadIdx.x");
  EXPECT_THAT(s.text(), HasSubstr(R"(T.thread_binding(5, thread="threadIdx.x"))"));
  EXPECT_TRUE(s.agrees());
}

TEST(Annotate, AddsAndRemovesKeys) {
  Trial s(chain(3, 5));
  const std::string plain = s.text();
  s.annotate(s["B"], "note", "x");
  s.annotate(s.loop("C", 0), "depth", 3);
  EXPECT_THAT(s.text(), HasSubstr(R"(T.block_attr({"note": "x"}))"));
  EXPECT_THAT(s.refusal([&] { s.unannotate(s["B"], "depth"); }), HasSubstr("The keys are: [note]"));
  s.unannotate(s["B"], "note");
  s.unannotate(s.loop("C", 0), "depth");
  EXPECT_EQ(s.text(), plain);
}

TEST(Trace, PrintsPythonAndLeavesCopiesAlone) {
  const Var n = make_size_var("n");
  Trial s(dense(n, 8, 5));
  const Loops parts = s.split(s.loop("C", 1), {kInferred, 4});
  const Schedule fork = s;
  s.reorder({parts[0], s.loop("C", 0)});
  s.compute_at(s.cache_read(s["C"], 1, "local", {s["C"]}), parts[0], true);
  s.transform_layout(
      s["D"], {false, 0}, [&](const Exprs& at) { return Exprs{at[1] * n + at[0]}; }, 0.5);
  EXPECT_EQ(s.trace(), fork.trace() + R"(sch.reorder(l4, l1)
b6 = sch.cache_read(b0, 1, "local", consumer_blocks=[b0])
sch.compute_at(b6, l4, preserve_unit_loops=True)
b7 = sch.get_block("D")
v8 = sch.get_symbol("n")
sch.transform_layout(b7, ("read", 0), lambda i0, i1: [i1 * v8 + i0], pad_value=0.5)
)");
  EXPECT_EQ(fork.trace(), R"(b0 = sch.get_block("C")
l1, l2, l3 = sch.get_loops(b0)
l4, l5 = sch.split(l2, factors=[None, 4])
)");
  EXPECT_TRUE(s.agrees());
}

}  // namespace
}  // namespace tw::testing
