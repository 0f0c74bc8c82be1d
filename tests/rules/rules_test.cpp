// The rules against the interpreter, on sizes that no tile divides, and the structure that speed
// needs.

#include "rules/rules.h"

#include "graph/builder.h"
#include "graph/passes/passes.h"
#include "helpers/graphs.h"
#include "helpers/values.h"
#include "ir/bytes.h"
#include "ir/printer.h"
#include "ir/usage.h"
#include "lower/lower.h"
#include "ops/reductions.h"
#include "ops/stage_group.h"
#include "ops/windows.h"
#include "script/parser.h"

namespace tw::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

const std::vector<const char*> kTargets = {"x86-64-v3", "x86-64-v4", "aarch64"};

/// The one kernel that a layer on a channels-last image becomes.
Function kernel_of(const Exprs& shape,
                   const std::function<Buffer(GraphBuilder&, const Buffer&)>& layer) {
  GraphBuilder graph;
  graph.set_origin("layer", "value");
  const Buffer pixels = graph.input("x", kFloat32, {shape[0], shape[2], shape[3], shape[1]});
  const Buffer y = layer(graph, graph.compute(shape, [&](const Exprs& at) {
    return pixels[{at[0], at[2], at[3], at[1]}];
  }));
  graph.output("y", graph.compute(y->shape, [&](const Exprs& at) { return maximum(y[at], 0); }));
  const Node node = optimize(std::move(graph).finish(), Target::named("cpu")).nodes.back();
  const std::vector<Buffer> buffers = concat(node.inputs, node.outputs);
  return {"layer", {buffers.begin(), buffers.end()}, *node.body()};
}

Function convolution(const Exprs& shape, const Dims& filter, int64_t stride, int64_t dilation,
                     int64_t groups) {
  return kernel_of(shape, [&](GraphBuilder& graph, const Buffer& x) {
    const Window window{{filter[2], filter[3]}, {stride, stride}, {dilation, 1}, {1, 0}, {2, 1}};
    return convolve(graph, x, graph.constant("w", random_tensor(filter, 0)), window, groups);
  });
}

/// Parameters whose names start with "w" are constants.
AutoSchedule apply_rules(const Function& func, const char* name, const Choices& choices = {}) {
  Target target = Target::named(name);
  target.threads = 3;
  const auto is_weight = [](const Buffer& buffer) { return buffer->name.starts_with("w"); };
  return auto_schedule(func, target, filter(func.buffer_params(), is_weight), choices);
}

Schedule scheduled(const Function& func, const char* name) { return apply_rules(func, name).sch; }

std::string text_of(const Log& log) {
  return join(map(log.decisions(), std::mem_fn(&Decision::text)), "\n");
}

void expect_same_bits(const Function& func, const Dims& symbol_values = {},
                      Values values = Values::Fractions) {
  Sizes sizes;
  for (const Var& symbol : symbols(func)) sizes.emplace(symbol, symbol_values.at(sizes.size()));
  for (const char* target : kTargets)
    EXPECT_TRUE(same_results(func, scheduled(func, target).func(), sizes, values)) << target;
}

TEST(Rules, KeepTheBitsOfConvolutions) {
  expect_same_bits(convolution({1, 3, 9, 11}, {19, 3, 3, 2}, 2, 1, 1));
  expect_same_bits(convolution({2, 4, 7, 5}, {10, 2, 2, 2}, 1, 2, 2));
  expect_same_bits(convolution({1, 21, 6, 9}, {21, 1, 3, 3}, 1, 1, 21));
}

TEST(Rules, KeepTheBitsOfWinogradsForm) {
  expect_same_bits(convolution({1, 16, 9, 10}, {17, 16, 3, 3}, 1, 1, 1));
}

TEST(Rules, KeepTheBitsOnSymbolicImages) {
  expect_same_bits(convolution({make_size_var("n"), 2, make_size_var("h"), make_size_var("w")},
                               {18, 2, 3, 2}, 2, 1, 1),
                   {2, 7, 9});
}

TEST(Rules, KeepTheSumOfAFactoredRow) {
  const auto row_sums = [](GraphBuilder& graph, const Buffer& x) {
    return reduce(graph, x, Reducer::Sum, {1}, true);
  };
  expect_same_bits(kernel_of({1, 301, 2, 3}, row_sums), {}, Values::SmallWhole);
  expect_same_bits(kernel_of({1, make_size_var("c"), 2, 3}, row_sums), {21}, Values::SmallWhole);
}

TEST(Rules, GiveAConvolutionPackedWeightsRegistersAndOneStripBuffer) {
  const Function func = convolution({1, 32, 360, 360}, {16, 32, 5, 5}, 2, 1, 1);
  for (const char* target : kTargets) {
    const Function result = scheduled(func, target).func();
    EXPECT_THAT(to_script(result), HasSubstr("T.parallel"));
    LoweredKernel kernel = lower(result);
    std::ranges::sort(kernel.temporaries, {},
                      [](const Buffer& buffer) { return !buffer->name.starts_with("w"); });
    // The packed weights, and a strip of padded rows for each worker.
    ASSERT_EQ(kernel.temporaries.size(), 2) << text_of(apply_rules(func, target).log);
    EXPECT_EQ(evaluate(kernel.temporaries[0].size()).integer(), 16 * 32 * 5 * 5);
    EXPECT_LT(evaluate(kernel.temporaries[1].size()).integer(), 32 * 360 * 360 / 4)
        << text_of(apply_rules(func, target).log);
    EXPECT_THAT(to_script(kernel.temporaries[1].size()), HasSubstr("worker_count"));
    for (const Buffer& tile : buffers_allocated(kernel.func.body)) {
      EXPECT_LE(tile.size().as_int().value() * 4, Target::named(target).shape.vector_bytes *
                                                      Target::named(target).shape.vector_registers);
    }
  }
}

TEST(Rules, TensorizeProductsOfBytes) {
  for (const bool is_single : {true, false}) {
    const Var symbol = make_size_var("rows");
    const Expr rows = is_single ? Expr(1) : symbol;
    const Buffer x("x", kInt32, {rows, 3, 4});
    const Buffer w("w", kInt32, {3, 4, 37});
    const Buffer y("y", kFloat32, {rows, 37});
    StageGroup stages;
    const Buffer codes =
        stages.compute("codes", w->shape, [&](const Exprs& at) { return w[at] * 0x01234567; });
    const Buffer dots = stages.reduce(
        "dots", {3, rows, 37}, Reducer::Sum, {4}, [&](const Exprs& at, const Exprs& step) {
          return make_adapted(Op::DotBytes,
                              {codes[{at[0], step[0], at[2]}], x[{at[1], at[0], step[0]}], 0});
        });
    const Buffer sums =
        stages.reduce("sums", y->shape, Reducer::Sum, {3}, [&](const Exprs& at, const Exprs& step) {
          return cast(kFloat32, dots[{step[0], at[0], at[1]}]) * 0.1;
        });
    stages.store(
        y->shape, [&](const Exprs& at) { return y[at]; },
        [&](const Exprs& at) { return sums[at]; });
    const Function func{"product", {x, w, y}, std::move(stages).finish()};
    expect_same_bits(func, {7});
    for (const char* target : kTargets) {
      const auto [sch, log] = apply_rules(func, target);
      EXPECT_THAT(text_of(log), HasSubstr("products of bytes"));
      EXPECT_TRUE(lower(sch.func()).temporaries.empty());
    }
  }
}

TEST(Rules, GiveTheSameBitsForAllChoices) {
  const Choices small{
      .inlining = {.max_repeats = 0},
      .tiles = {.max_rows = 2, .max_vectors = 1, .contraction_updates = 1, .window_updates = 1},
      .threads = {.dispatch_cycles = 0},
      .strips = {.cache_share = 0.001, .wasted_rows = 0}};
  for (const Function& func : {convolution({1, 16, 9, 10}, {17, 16, 3, 3}, 1, 1, 1),
                               convolution({1, 21, 6, 9}, {21, 1, 3, 3}, 1, 1, 21)}) {
    const Schedule other = apply_rules(func, "x86-64-v3", small).sch;
    EXPECT_NE(other.trace(), scheduled(func, "x86-64-v3").trace());
    EXPECT_TRUE(same_results(func, other.func(), {}, Values::Fractions));
  }
}

TEST(Rules, VectorizeABlockThatIsNoStage) {
  const Function func = parse_function(R"(
@T.prim_func
def both(x: T.Buffer((5, 37)), y: T.Buffer((5, 37)), z: T.Buffer((5, 37))):
    for j, i in T.grid(37, 5):
        with T.block("both"):
            vi, vj = T.axis.remap("SS", [i, j])
            y[vi, vj] = x[vi, vj] + 1.0
            z[vi, vj] = x[vi, vj] * 2.0
)");
  expect_same_bits(func);
  EXPECT_THAT(text_of(apply_rules(func, "x86-64-v3").log),
              HasSubstr("as written, in vectors of 8"));
}

TEST(Rules, UseNoThreadsForTinyWork) {
  EXPECT_THAT(
      to_script(scheduled(convolution({1, 2, 4, 4}, {3, 2, 2, 2}, 1, 1, 1), "x86-64-v3").func()),
      Not(HasSubstr("T.parallel")));
}

}  // namespace
}  // namespace tw::testing
