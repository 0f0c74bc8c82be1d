#include "ops/quantized/projection.h"

#include "ir/bytes.h"

namespace tw {
namespace {

constexpr double kLargestCode = 127;
/// The inverse of a smaller magnitude could overflow.
constexpr double kNegligible = 0x1p-100;

/// The most outputs of one expert that a task takes: enough to repay its start.
constexpr int64_t kPanelsPerTask = 8;

/// A rectangle of a product's results.
struct ProductPart {
  Expr rows;
  Expr columns;
  Expr first_row = 0;
  Expr first_column = 0;
};
/// Adds the stages of a part of a product, and returns its sums.
using ProductRule = std::function<Buffer(StageGroup& stages, const ProductPart& part)>;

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

Buffer multiply_rounded(StageGroup& stages, const ProductPart& part, const RoundedRows& x,
                        const WordMatrix& weights) {
  const Expr groups = x.sums->shape[1];
  const Buffer codes = stages.compute(
      "codes", {groups, weights.words(), part.columns},
      [&](const Exprs& at) { return weights.word(part.first_column + at[2], at[0], at[1]); });
  const Buffer dots = stages.reduce(
      "dots", {groups, part.rows, part.columns}, Reducer::Sum, {weights.words()},
      [&](const Exprs& at, const Exprs& step) {
        return make_adapted(
            Op::DotBytes,
            {codes[{at[0], step[0], at[2]}],
             x.words[{part.first_row + at[1], at[0] * weights.words() + step[0]}], 0});
      },
      [&](const Exprs& at) {
        return weights.offset ? make_const(kInt32, 0) : x.sums[{part.first_row + at[1], at[0]}];
      });
  return stages.reduce(
      "sums", {part.rows, part.columns}, Reducer::Sum, {groups},
      [&](const Exprs& at, const Exprs& step) {
        const Expr& group = step[0];
        const Expr row = part.first_row + at[0];
        const Expr column = part.first_column + at[1];
        const Expr dot = cast(kFloat32, dots[{group, at[0], at[1]}]);
        const Expr scale = weights.scale(column, group);
        const Expr weighed =
            weights.offset
                ? multiply_add(dot, scale, weights.offset(column, group) * x.sums[{row, group}])
                : dot * scale;
        return weighed * x.scales[{row, group / (kRun / weights.group)}];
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
  return [=, x = round_rows(graph, rows, input, weights)](StageGroup& stages,
                                                          const ProductPart& part) {
    return multiply_rounded(stages, part, x, weights);
  };
}

ProductRule prepare_product(GraphBuilder& graph, const Expr& rows, const RowRule& input,
                            const PackedMatrix& weights) {
  if (weights.format().is_quantized()) return prepare_product(graph, rows, input, weights.words());
  const Buffer x = store_rows(graph, rows, weights.depth(), input);
  return [x, &weights](StageGroup& stages, const ProductPart& part) {
    return stages.reduce("sums", {part.rows, part.columns}, Reducer::Sum, {weights.depth()},
                         [&](const Exprs& at, const Exprs& step) {
                           return x[{part.first_row + at[0], step[0]}] *
                                  weights.element(part.first_column + at[1], step[0]);
                         });
  };
}

/// `part` has all `rows`, in a form that tells the rules more.
Buffer store_product(GraphBuilder& graph, const Expr& rows, const ProductPart& part,
                     const ProductRule& product) {
  StageGroup stages;
  const Buffer sums = product(stages, part);
  Buffer result = graph.declare(kFloat32, {rows, part.columns});
  stages.store(
      sums->shape, [&](const Exprs& at) { return result[at]; },
      [&](const Exprs& at) { return sums[at]; });
  graph.kernel(std::move(stages).finish());
  return result;
}

/// One row, a few and many are the same stages and give the same bits, but get their own schedules.
Buffer project_padded(GraphBuilder& graph, const Buffer& x, const PackedMatrix& weights) {
  const Expr& rows = x->shape[0];
  const ProductRule product = prepare_product(
      graph, rows, rows_of([&](const Expr& row, const Expr& column) { return x[{row, column}]; }),
      weights);
  const auto arm = [&](const Expr& known_rows) -> GraphBuilder::Arm {
    return [&, known_rows] {
      return std::vector{store_product(graph, rows, {known_rows, weights.rows()}, product)};
    };
  };
  return graph.branch(eq(rows, 1), arm(1), [&] {
    return graph.branch(lt(0, rows % kManyRows),
                        arm(minimum(rows / kFewRows, kMostFewRows / kFewRows) * kFewRows),
                        arm(rows / kManyRows * kManyRows));
  })[0];
}

/// The experts' weights start at the row `start` of the product's, with `outputs` for each.
Buffer project_runs(GraphBuilder& graph, const ProductRule& product, const Routes& routes,
                    int64_t start, int64_t outputs, const Buffer& bias, bool is_quantized) {
  // A tile of floats that crossed panels would have the expert packed again in each call.
  int64_t panels = is_quantized ? kPanelsPerTask : 1;
  while (outputs / kPanel % panels != 0) --panels;
  const int64_t width = panels * kPanel;
  const Expr& visits = routes.tokens->shape[0];
  const auto arm = [&](bool has_one_token) -> GraphBuilder::Arm {
    return [&, has_one_token] {
      const Buffer result = graph.declare(kFloat32, {visits, outputs});
      add_tasks(graph, {routes.runs->shape[0], outputs / width},
                [&](StageGroup& stages, const Exprs& task) {
                  const auto entry = [&](int64_t index, const Expr& count) {
                    return stages.name_index(routes.runs[{task[0], index}], count);
                  };
                  const Expr first_output = entry(0, routes.experts) * outputs + task[1] * width;
                  const Expr first_row = has_one_token ? task[0] : Expr(entry(1, visits));
                  const Expr rows = has_one_token ? Expr(1) : Expr(entry(2, visits + 1));
                  const Buffer sums =
                      product(stages, {rows, width, first_row, start + first_output});
                  stages.store(
                      sums->shape,
                      [&](const Exprs& at) {
                        return result[{first_row + at[0], task[1] * width + at[1]}];
                      },
                      [&](const Exprs& at) {
                        return bias ? sums[at] + bias[{first_output + at[1]}] : sums[at];
                      });
                });
      return std::vector{result};
    };
  };
  return graph.branch(eq(routes.places->shape[0], 1), arm(true), arm(false))[0];
}

}  // namespace

Buffer project(GraphBuilder& graph, const Expr& rows, const RowRule& input,
               const WordMatrix& weights) {
  return store_product(graph, rows, {rows, weights.rows},
                       prepare_product(graph, rows, input, weights));
}

Projections::Projections(GraphBuilder& graph, const std::vector<LinearLayer>& layers) {
  std::vector<const WeightFormat*> formats;
  std::vector<std::vector<Buffer>> sources(layers.size());
  for (const LinearLayer& layer : layers) {
    push_unique(formats, layer.format);
    const size_t stack = index_of(formats, layer.format);
    layers_.push_back({stack, sources[stack].size(), layer.weights->shape[0], layer.bias});
    sources[stack].push_back(layer.weights);
  }
  for (size_t stack = 0; stack < formats.size(); ++stack) {
    const std::string& name = sources[stack][0]->name;
    graph.set_origin("packing " + name, name);
    stacks_.emplace_back(graph, *formats[stack], sources[stack]);
  }
}

std::vector<Buffer> Projections::apply(GraphBuilder& graph, const Buffer& x) const {
  const std::vector<Buffer> results =
      map(stacks_, [&](const PackedMatrix& stack) { return project_padded(graph, x, stack); });
  return map(layers_, [&](const Layer& layer) {
    const int64_t start = stacks_[layer.stack].start(layer.source);
    return graph.compute({x->shape[0], layer.outputs}, [&](const Exprs& at) {
      const Expr sum = results[layer.stack][{at[0], start + at[1]}];
      return layer.bias ? sum + layer.bias[{at[1]}] : sum;
    });
  });
}

std::vector<Buffer> Projections::apply(GraphBuilder& graph, const Buffer& x, const Routes& routes,
                                       bool rows_are_shared) const {
  const RowRule input = [&](StageGroup& stages, const Expr& visit) -> Row {
    const Expr row =
        rows_are_shared ? Expr(stages.name_index(routes.tokens[{visit}], x->shape[0])) : visit;
    return [=](const Expr& column) { return x[{row, column}]; };
  };
  const std::vector<ProductRule> products = map(stacks_, [&](const PackedMatrix& stack) {
    return prepare_product(graph, routes.tokens->shape[0], input, stack);
  });
  return map(layers_, [&](const Layer& layer) {
    return project_runs(graph, products[layer.stack], routes,
                        stacks_[layer.stack].start(layer.source),
                        layer.outputs.as_int().value() / routes.experts, layer.bias,
                        stacks_[layer.stack].format().is_quantized());
  });
}

Buffer Projections::look_up(GraphBuilder& graph, const Buffer& indices) const {
  return graph.compute({indices->shape[0], stacks_[0].depth()}, [&](const Exprs& at) {
    return stacks_[0].element(indices[{at[0]}], at[1]);
  });
}

}  // namespace tw
