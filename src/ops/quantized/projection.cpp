#include "ops/quantized/projection.h"

#include "ir/bytes.h"

namespace tw {
namespace {

constexpr double kLargestCode = 127;
/// The inverse of a smaller magnitude could overflow.
constexpr double kNegligible = 0x1p-100;

/// Register tiles of every height up to six but five divide the first, so no kernel has a tail. The
/// second wastes less on a few rows.
constexpr int64_t kManyRows = 12;
constexpr int64_t kFewRows = 4;
constexpr int64_t kMostFewRows = 32;

/// Turns a finished sum into what is stored.
using Epilogue = std::function<Expr(const Expr& sum, const Expr& row, const Expr& column)>;
/// Adds the stages of a product for its first `rows` rows, and returns their sums.
using ProductRule = std::function<Buffer(StageGroup& stages, const Expr& rows)>;

/// Rows of inputs, as signed bytes.
struct RoundedRows {
  Buffer words;
  Buffer scales;
  /// The sum of a group's bytes: times minus the zero, or as a float if there are offsets.
  Buffer sums;
};

/// Stores the scales of one row, and returns their inverses.
Buffer find_scales(StageGroup& stages, const Buffer& x, const Buffer& scales, const Expr& row) {
  const Exprs runs = {scales->shape[1]};
  // Magnitudes compare as integers do, and a NaN is the largest.
  const Buffer peaks =
      stages.reduce("peaks", runs, Reducer::Max, {kRun}, [&](const Exprs& at, const Exprs& step) {
        return reinterpret(kInt32, x[{at[0] * kRun + step[0]}]) & INT32_MAX;
      });
  const auto peak = [&](const Exprs& at) { return reinterpret(kFloat32, peaks[at]); };
  stages.store(
      runs, [&](const Exprs& at) { return scales[{row, at[0]}]; },
      [&](const Exprs& at) { return peak(at) / kLargestCode; });
  return stages.compute("inverses", runs, [&](const Exprs& at) {
    return select(lt(kNegligible, peak(at)), kLargestCode / peak(at), 0.0);
  });
}

void round_row(StageGroup& stages, const Buffer& x, const WordMatrix& weights,
               const RoundedRows& result, const Expr& row) {
  const Buffer inverses = find_scales(stages, x, result.scales, row);
  const Expr groups = result.sums->shape[1];
  const auto word_at = [&](const Expr& index) { return result.words[{row, index}]; };
  stages.store(
      {groups, weights.words()},
      [&](const Exprs& at) { return word_at(at[0] * weights.words() + at[1]); },
      [&](const Exprs& at) {
        Expr word = make_const(kInt32, 0);
        for (int byte = 0; byte < kWordBytes; ++byte) {
          const Expr rounded =
              multiply_add(x[{at[0] * weights.group + byte * weights.words() + at[1]}],
                           inverses[{at[0] / (kRun / weights.group)}], kRoundingShift);
          word = word | make_adapted(Op::ShiftLeft, {reinterpret(kInt32, rounded) & 255, 8 * byte});
        }
        return word;
      });

  // Sums of four words come first, since a vector can load every fourth element quickly.
  constexpr int64_t kWordsPerPart = 4;
  const int64_t parts_per_group = weights.words() / kWordsPerPart;
  const Buffer parts =
      stages.reduce("parts", {groups * parts_per_group}, Reducer::Sum, {kWordsPerPart},
                    [&](const Exprs& at, const Exprs& step) {
                      return make_adapted(
                          Op::DotBytes, {0x01010101, word_at(at[0] * kWordsPerPart + step[0]), 0});
                    });
  stages.store(
      {groups}, [&](const Exprs& at) { return result.sums[{row, at[0]}]; },
      [&](const Exprs& at) {
        Expr sum = make_const(kInt32, 0);
        for (int64_t i = 0; i < parts_per_group; ++i)
          sum = sum + parts[{at[0] * parts_per_group + i}];
        return weights.offset ? cast(kFloat32, sum) : sum * -weights.zero;
      });
}

Buffer multiply_rounded(StageGroup& stages, const Expr& rows, const RoundedRows& x,
                        const WordMatrix& weights) {
  const Expr groups = x.sums->shape[1];
  const Buffer codes =
      stages.compute("codes", {groups, weights.words(), weights.rows},
                     [&](const Exprs& at) { return weights.word(at[2], at[0], at[1]); });
  const Buffer dots = stages.reduce(
      "dots", {groups, rows, weights.rows}, Reducer::Sum, {weights.words()},
      [&](const Exprs& at, const Exprs& step) {
        return make_adapted(Op::DotBytes, {codes[{at[0], step[0], at[2]}],
                                           x.words[{at[1], at[0] * weights.words() + step[0]}], 0});
      },
      [&](const Exprs& at) {
        return weights.offset ? make_const(kInt32, 0) : x.sums[{at[1], at[0]}];
      });
  return stages.reduce(
      "sums", {rows, weights.rows}, Reducer::Sum, {groups},
      [&](const Exprs& at, const Exprs& step) {
        const Expr& group = step[0];
        const Expr dot = cast(kFloat32, dots[{group, at[0], at[1]}]);
        const Expr scale = weights.scale(at[1], group);
        const Expr weighed =
            weights.offset
                ? multiply_add(dot, scale, weights.offset(at[1], group) * x.sums[{at[0], group}])
                : dot * scale;
        return weighed * x.scales[{at[0], group / (kRun / weights.group)}];
      });
}

RoundedRows round_rows(GraphBuilder& graph, const Expr& rows, const RowRule& input,
                       const WordMatrix& weights) {
  const int64_t depth = weights.depth;
  RoundedRows rounded{
      graph.declare(kInt32, {rows, depth / kWordBytes}),
      graph.declare(kFloat32, {rows, depth / kRun}),
      graph.declare(weights.offset ? kFloat32 : kInt32, {rows, depth / weights.group})};
  add_tasks(graph, {rows}, [&](StageGroup& stages, const Exprs& task) {
    const Row row = input(stages, task[0]);
    const Buffer x = stages.compute("x", {depth}, [&](const Exprs& at) { return row(at[0]); });
    round_row(stages, x, weights, rounded, task[0]);
  });
  return rounded;
}

ProductRule prepare_product(GraphBuilder& graph, const Expr& rows, const RowRule& input,
                            const WordMatrix& weights) {
  return [=, x = round_rows(graph, rows, input, weights)](StageGroup& stages, const Expr& count) {
    return multiply_rounded(stages, count, x, weights);
  };
}

ProductRule prepare_product(GraphBuilder& graph, const Expr& rows, const RowRule& input,
                            const PackedMatrix& weights) {
  if (weights.format().is_quantized()) return prepare_product(graph, rows, input, weights.words());
  const Buffer x = store_rows(graph, rows, weights.depth(), input);
  return [x, &weights](StageGroup& stages, const Expr& count) {
    return stages.reduce("sums", {count, weights.rows()}, Reducer::Sum, {weights.depth()},
                         [&](const Exprs& at, const Exprs& step) {
                           return x[{at[0], step[0]}] * weights.element(at[1], step[0]);
                         });
  };
}

/// `known_rows` equals `rows`, in a form that tells the rules more.
Buffer store_product(GraphBuilder& graph, const Expr& rows, const Expr& known_rows,
                     const ProductRule& product, const Epilogue& epilogue) {
  StageGroup stages;
  const Buffer sums = product(stages, known_rows);
  Buffer result = graph.declare(kFloat32, {rows, sums->shape[1]});
  stages.store(
      sums->shape, [&](const Exprs& at) { return result[at]; },
      [&](const Exprs& at) { return epilogue ? epilogue(sums[at], at[0], at[1]) : sums[at]; });
  graph.kernel(std::move(stages).finish());
  return result;
}

/// One row, a few and many are the same stages and give the same bits, but get their own schedules.
Buffer project_padded(GraphBuilder& graph, const Expr& rows, const RowRule& input,
                      const PackedMatrix& weights, const Epilogue& epilogue = {}) {
  const ProductRule product = prepare_product(graph, rows, input, weights);
  const auto arm = [&](const Expr& known_rows) -> GraphBuilder::Arm {
    return [&, known_rows] {
      return std::vector{store_product(graph, rows, known_rows, product, epilogue)};
    };
  };
  return graph.branch(eq(rows, 1), arm(1), [&] {
    return graph.branch(lt(0, rows % kManyRows),
                        arm(minimum(rows / kFewRows, kMostFewRows / kFewRows) * kFewRows),
                        arm(rows / kManyRows * kManyRows));
  })[0];
}

}  // namespace

Buffer project(GraphBuilder& graph, const Expr& rows, const RowRule& input,
               const WordMatrix& weights) {
  return store_product(graph, rows, rows, prepare_product(graph, rows, input, weights), {});
}

int64_t padded_rows(int64_t count) {
  return count <= 1 ? count : round_up(count, count <= kMostFewRows ? kFewRows : kManyRows);
}

Projections::Projections(GraphBuilder& graph, const std::vector<LinearLayer>& layers) {
  std::vector<const WeightFormat*> formats;
  std::vector<std::vector<Buffer>> sources(layers.size());
  for (const LinearLayer& layer : layers) {
    push_unique(formats, layer.format);
    const size_t stack = index_of(formats, layer.format);
    layers_.push_back({stack, sources[stack].size(), layer.bias});
    sources[stack].push_back(layer.weights);
  }
  for (size_t stack = 0; stack < formats.size(); ++stack) {
    const std::string& name = sources[stack][0]->name;
    graph.set_origin("packing " + name, name);
    stacks_.emplace_back(graph, *formats[stack], sources[stack]);
  }
}

std::vector<MatrixRule> Projections::apply(GraphBuilder& graph, const Expr& rows,
                                           const RowRule& input) const {
  const std::vector<Buffer> results = map(stacks_, [&](const PackedMatrix& stack) {
    return project_padded(graph, rows, input, stack);
  });
  return map(layers_, [&](const Layer& layer) -> MatrixRule {
    return [result = results[layer.stack], start = stacks_[layer.stack].start(layer.source),
            bias = layer.bias](const Expr& row, const Expr& column) {
      const Expr sum = result[{row, start + column}];
      return bias ? sum + bias[{column}] : sum;
    };
  });
}

Buffer Projections::add_to(GraphBuilder& graph, const Buffer& base, double scale,
                           const RowRule& input) const {
  const Buffer& bias = layers_[0].bias;
  return project_padded(graph, base->shape[0], input, stacks_[0],
                        [&](const Expr& sum, const Expr& row, const Expr& column) {
                          const Expr result = bias ? sum + bias[{column}] : sum;
                          return base[{row, column}] + (scale == 1 ? result : result * scale);
                        });
}

Buffer Projections::look_up(GraphBuilder& graph, const Buffer& indices, double scale) const {
  return graph.compute({indices->shape[0], stacks_[0].depth()}, [&](const Exprs& at) {
    return stacks_[0].element(indices[{at[0]}], at[1]) * scale;
  });
}

}  // namespace tw
