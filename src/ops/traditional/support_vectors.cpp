#include "ops/traditional/support_vectors.h"

#include <numeric>

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/procedure.h"
#include "ops/reductions.h"
#include "ops/traditional/tables.h"

namespace tw {
namespace {

constexpr double kLeastProbability = 1e-7;

/// Turns (rows, pairs) into (rows, classes, classes). The formula takes the pair's value, and
/// whether the class along the middle axis is the pair's first. The diagonal is 0.
Buffer by_opponent(GraphBuilder& graph, const Buffer& pairs, int64_t classes,
                   const std::function<Expr(const Expr& value, const Expr& is_first)>& formula) {
  Dims positions(static_cast<size_t>(classes * classes));
  for (int64_t first = 0, pair = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second)
      positions[first * classes + second] = positions[second * classes + first] = pair++;
  }
  const Buffer table = table_of(graph, kInt32, {classes, classes}, positions);
  return graph.compute({pairs->shape[0], classes, classes}, [&](const Exprs& at) {
    const Expr value =
        formula(pairs[{at[0], cast(kIndex, table[{at[1], at[2]}])}], lt(at[1], at[2]));
    return select(eq(at[1], at[2]), make_const(value.type(), 0), value);
  });
}

/// Wu, Lin and Weng's second method: the distribution p that minimises p'Qp, found by sweeps over
/// the classes. It stops where libsvm does, which is early enough to show in the result.
Buffer minimize_form(GraphBuilder& graph, const Buffer& forms) {
  const int64_t classes = forms->shape[1].as_int().value();
  const double tolerance = 0.005 / static_cast<double>(classes);
  Buffer result = graph.declare(kFloat32, slice(forms->shape, 0, 2));
  Procedure code;
  const auto solve = [&](const Var& row) {
    const Buffer slopes = code.array(kFloat32, {classes});
    const auto share = [&](const Expr& of) { return result[{row, of}]; };
    const auto each_class = [&](const auto& body) { code.repeat(classes, body); };
    const Expr value = code.variable(make_const(kFloat32, 0));
    const Expr is_far = code.variable(true);
    const auto measure = [&] {
      code.set(value, 0);
      each_class([&](const Var& c) {
        code.set(slopes[{c}], 0);
        each_class([&](const Var& d) {
          code.set(slopes[{c}], slopes[{c}] + forms[{row, c, d}] * share(d));
        });
        code.set(value, value + share(c) * slopes[{c}]);
      });
      code.set(is_far, false);
      each_class([&](const Var& c) {
        code.set(is_far, is_far | le(tolerance, absolute(slopes[{c}] - value)));
      });
    };
    const auto improve = [&](const Var& c) {
      const Expr change = code.variable((value - slopes[{c}]) / forms[{row, c, c}]);
      const Expr total = change + 1.0;
      code.set(share(c), share(c) + change);
      code.set(value, (value + change * (change * forms[{row, c, c}] + slopes[{c}] * 2.0)) / total /
                          total);
      each_class([&](const Var& d) {
        code.set(slopes[{d}], (slopes[{d}] + change * forms[{row, c, d}]) / total);
        code.set(share(d), share(d) / total);
      });
    };
    each_class([&](const Var& c) { code.set(share(c), 1 / static_cast<double>(classes)); });
    code.repeat(std::max<int64_t>(100, classes), [&](const Var&) {
      code.when(is_far, [&] {
        measure();
        code.when(is_far, [&] { each_class(improve); });
      });
    });
  };
  code.repeat(forms->shape[0], solve, LoopKind::Parallel);
  graph.kernel(std::move(code).finish());
  return result;
}

}  // namespace

// Expanding the square would allow a matrix product, but cancels for points far from the origin.
Buffer squared_distances(GraphBuilder& graph, const Buffer& x, const Buffer& points) {
  const Expr features = graph.unify(x->shape[1], points->shape[1], "the numbers of features");
  const Buffer columns = transpose_matrices(graph, points);
  return graph.reduce({x->shape[0], points->shape[0]}, Reducer::Sum, {features},
                      [&](const Exprs& at, const Exprs& step) {
                        const Expr gap = x[{at[0], step[0]}] - columns[{step[0], at[1]}];
                        return gap * gap;
                      });
}

Buffer similarities(GraphBuilder& graph, const Buffer& x, const Buffer& vectors,
                    const SimilarityFunction& function) {
  using enum SimilarityFunction::Kind;
  const Buffer plain = function.kind == Radial
                           ? squared_distances(graph, x, vectors)
                           : matmul(graph, x, transpose_matrices(graph, vectors));
  return elementwise(graph, {plain}, [&](const Exprs& v) {
    const Expr line = v[0] * function.gamma + function.offset;
    switch (function.kind) {
      case Polynomial: return power(line, make_const(kFloat32, function.degree));
      case Radial: return exponential(v[0] * -function.gamma);
      case Sigmoid: return hyperbolic_tangent(line);
      default: return v[0];
    }
  });
}

// Each class is padded to the most vectors that any has, so that one product serves them all.
Buffer pairwise_margins(GraphBuilder& graph, const Buffer& similarity, const Dims& counts,
                        const std::vector<float>& weights, const Buffer& biases) {
  const int64_t classes = std::ssize(counts);
  const int64_t total = std::reduce(counts.begin(), counts.end());
  const int64_t most = std::ranges::max(counts);
  Dims starts(counts.size());
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), int64_t{0});
  std::vector<float> padded;
  Dims own_sides;
  Dims other_sides;
  for (int64_t own = 0; own < classes; ++own) {
    for (int64_t other = 0; other < classes - 1; ++other) {
      const auto first = weights.begin() + other * total + starts[own];
      padded.insert(padded.end(), first, first + counts[own]);
      padded.resize(padded.size() + static_cast<size_t>(most - counts[own]));
      if (other < own) continue;
      own_sides.push_back(own * (classes - 1) + other);
      other_sides.push_back((other + 1) * (classes - 1) + own);
    }
  }
  const Expr& rows = similarity->shape[0];
  const Buffer first = table_of(graph, kInt32, starts);
  const Buffer by_class = graph.compute({classes, rows, most}, [&](const Exprs& at) {
    return similarity[{at[1], minimum(cast(kIndex, first[{at[0]}]) + at[2], total - 1)}];
  });
  const Buffer table = table_of(graph, kFloat32, {classes, classes - 1, most}, padded);
  const Buffer sums = matmul(graph, by_class, transpose_matrices(graph, table));
  const Buffer sides =
      reshape(graph, transpose(graph, sums, {1, 0, 2}), {rows, classes * (classes - 1)});
  const std::array picks = {table_of(graph, kInt32, own_sides),
                            table_of(graph, kInt32, other_sides)};
  return graph.compute({rows, biases->shape[0]}, [&](const Exprs& at) {
    const auto side = [&](size_t of) { return sides[{at[0], cast(kIndex, picks[of][{at[1]}])}]; };
    return side(0) + side(1) + biases[{at[1]}];
  });
}

Buffer count_wins(GraphBuilder& graph, const Buffer& margins, int64_t classes) {
  const Buffer wins =
      by_opponent(graph, margins, classes, [](const Expr& margin, const Expr& is_first) {
        return cast(kInt32, eq(lt(0.0, margin), is_first));
      });
  return reduce(graph, wins, Reducer::Sum, {2}, false);
}

Buffer class_probabilities(GraphBuilder& graph, const Buffer& margins, int64_t classes,
                           const Buffer& slopes, const Buffer& biases) {
  const Buffer firsts = elementwise(graph, {margins, slopes, biases}, [](const Exprs& v) {
    return clamp(sigmoid(-(v[0] * v[1] + v[2])), kLeastProbability, 1 - kLeastProbability);
  });
  const Buffer losses = by_opponent(
      graph, firsts, classes,
      [](const Expr& first, const Expr& is_first) { return select(is_first, 1.0 - first, first); });
  const Buffer squares = sum_of_squares(graph, losses, {2}, false);
  return minimize_form(graph, graph.compute(losses->shape, [&](const Exprs& at) {
    return select(eq(at[1], at[2]), squares[{at[0], at[1]}],
                  -(losses[at] * losses[{at[0], at[2], at[1]}]));
  }));
}

}  // namespace tw
