// The classifiers and regressors of ai.onnx.ml.

#include <numeric>

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/labels.h"
#include "import/onnx/operators/trees.h"
#include "import/onnx/scope.h"
#include "ops/matmul.h"
#include "ops/reductions.h"
#include "ops/traditional/scores.h"
#include "ops/traditional/support_vectors.h"
#include "ops/traditional/tables.h"

namespace tw::onnx {
namespace {

/// In the order of TreeEnsemble's numbers for them.
enum class Aggregate : std::uint8_t { Average, Sum, Min, Max };

Link link_of(NodeView& node) {
  return static_cast<Link>(
      choice_of(node, "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Labels classes_of(NodeView& node) {
  Labels classes =
      labels_of(node, {"classlabels_strings", "classlabels_int64s", "classlabels_ints"});
  if (classes.tensor.size() == 0) fail("it has no classes");
  return classes;
}

Buffer float_rows(NodeView& node) { return convert(node.graph, as_rows(node), kFloat32); }

/// An attribute that is a matrix of this many rows.
Buffer matrix_in(NodeView& node, const std::string& attribute, int64_t rows) {
  const std::vector<float> elements = node.reals(attribute);
  if (rows < 1 || elements.empty() || std::ssize(elements) % rows != 0)
    fail("the {} elements of '{}' do not make {} rows", elements.size(), attribute, rows);
  return table_of(node.graph, kFloat32, {rows, std::ssize(elements) / rows}, elements);
}

/// The first `count` elements of an attribute.
Buffer vector_in(NodeView& node, const std::string& attribute, int64_t count) {
  const std::vector<float> elements = node.reals(attribute);
  if (std::ssize(elements) < count)
    fail("'{}' has {} elements, but needs {}", attribute, elements.size(), count);
  return table_of(node.graph, kFloat32, slice(elements, 0, static_cast<size_t>(count)));
}

/// The label is that of the best of `ranks`.
Values classified(NodeView& node, const Labels& classes, const Buffer& ranks,
                  const Buffer& scores) {
  GraphBuilder& graph = node.graph;
  return {Value::of_labels(best_label(graph, ranks, classes.constant(graph)), classes.are_strings),
          Value::of(apply_link(graph, scores, link_of(node)))};
}

Values regressed(NodeView& node, const Buffer& scores) {
  return {Value::of(apply_link(node.graph, scores, link_of(node)))};
}

Buffer linear_scores(NodeView& node, const Buffer& x, int64_t count, const Buffer& biases) {
  return gemm(node.graph, x, matrix_in(node, "coefficients", count), biases,
              {.transposes_b = true});
}

Buffer intercepts_of(NodeView& node, int64_t count) {
  const bool has_none = node.reals("intercepts", std::vector<float>()).empty();
  return has_none ? Buffer() : vector_in(node, "intercepts", count);
}

Values classify_linearly(NodeView& node) {
  node.ignore("multi_class");
  const Labels classes = classes_of(node);
  const int64_t stated = std::ssize(node.reals("intercepts", std::vector<float>()));
  const int64_t count = stated > 0 ? stated : classes.tensor.size();
  Buffer scores = linear_scores(node, float_rows(node), count, intercepts_of(node, count));
  if (count == 1 && classes.tensor.size() == 2)
    scores = for_both_classes(node.graph, scores, false);
  return classified(node, classes, scores, scores);
}

Values regress_linearly(NodeView& node) {
  const int64_t count = node.integer("targets", 1);
  return regressed(node, linear_scores(node, float_rows(node), count, intercepts_of(node, count)));
}

SimilarityFunction similarity_of(NodeView& node) {
  const auto kind = static_cast<SimilarityFunction::Kind>(
      choice_of(node, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  std::vector<float> numbers = node.reals("kernel_params", std::vector<float>());
  if (numbers.empty()) numbers.resize(3);
  if (numbers.size() != 3) fail("'kernel_params' must be gamma, an offset and a degree");
  return {kind, numbers[0], numbers[1], numbers[2]};
}

Values classify_by_vectors(NodeView& node) {
  GraphBuilder& graph = node.graph;
  for (const char* optional : {"support_vectors", "prob_a", "prob_b"}) node.ignore(optional);
  const Labels classes = classes_of(node);
  const int64_t count = classes.tensor.size();
  const SimilarityFunction function = similarity_of(node);
  const Dims counts = node.integers("vectors_per_class", Dims());
  if (counts.empty()) {
    const Buffer scores = linear_scores(node, float_rows(node), count, vector_in(node, "rho", 1));
    return classified(node, classes, scores, scores);
  }
  const std::vector<float> weights = node.reals("coefficients");
  if (std::ssize(counts) != count || count < 2 || std::ranges::min(counts) < 0 ||
      std::ranges::max(counts) > std::ssize(weights))
    fail("'vectors_per_class' must have a count for each of two or more classes");
  const int64_t total = std::reduce(counts.begin(), counts.end());
  if (std::ssize(weights) / (count - 1) < total)
    fail("'coefficients' has {} elements, too few for {} vectors", weights.size(), total);
  const int64_t pairs = count * (count - 1) / 2;
  const Buffer x = float_rows(node);
  const Buffer similarity =
      similarities(graph, x, matrix_in(node, "support_vectors", total), function);
  const Buffer margins =
      pairwise_margins(graph, similarity, counts, weights, vector_in(node, "rho", pairs));
  Buffer scores = count == 2 ? for_both_classes(graph, margins, false) : margins;
  if (!node.reals("prob_a", std::vector<float>()).empty()) {
    const Buffer slopes = vector_in(node, "prob_a", pairs);
    scores = class_probabilities(graph, margins, count, slopes, vector_in(node, "prob_b", pairs));
  }
  return classified(node, classes, count_wins(graph, margins, count), scores);
}

Values regress_by_vectors(NodeView& node) {
  GraphBuilder& graph = node.graph;
  node.ignore("support_vectors");
  const SimilarityFunction function = similarity_of(node);
  const int64_t count = node.integer("n_supports", 0);
  Buffer x = float_rows(node);
  if (count > 0) x = similarities(graph, x, matrix_in(node, "support_vectors", count), function);
  const Buffer scores = linear_scores(node, x, 1, vector_in(node, "rho", 1));
  if (node.integer("one_class", 0) == 0) return regressed(node, scores);
  return regressed(node, elementwise(graph, {scores}, [](const Exprs& v) {
                     return cast(kFloat32, select(lt(0.0, v[0]), 1, -1));
                   }));
}

/// `base` has one number for all targets, one for each, or none.
Buffer tree_scores(NodeView& node, Forest forest, Aggregate how, const std::vector<double>& base,
                   DType type) {
  GraphBuilder& graph = node.graph;
  if (base.size() > 1 && std::ssize(base) != forest.targets)
    fail("there are {} base values for {} targets", base.size(), forest.targets);
  if (forest.roots.empty()) fail("it has no trees");
  if (how >= Aggregate::Min) forest.combiner = how == Aggregate::Min ? Reducer::Min : Reducer::Max;
  const double count = how == Aggregate::Average ? static_cast<double>(forest.roots.size()) : 1;
  const Buffer scores = forest_scores(graph, as_rows(node), forest);
  const Buffer offsets = table_of(graph, kFloat64, base.empty() ? std::vector{0.0} : base);
  return elementwise(graph, {scores, offsets},
                     [&](const Exprs& v) { return cast(type, v[0] / count + v[1]); });
}

// With two classes, converters give the score of just one, whichever id they call it by.
Values classify_by_trees(NodeView& node) {
  const Labels classes = classes_of(node);
  Forest forest = read_forest_by_ids(node, "class");
  std::vector<double> base = precise_reals(node, "base_values");
  std::set<int64_t> ids;
  bool is_probability = link_of(node) == Link::None;
  for (const std::vector<Forest::Vote>& leaf : forest.leaves) {
    for (const auto& [target, weight] : leaf) {
      ids.insert(target);
      is_probability &= weight >= 0;
    }
  }
  const bool is_one_sided = classes.tensor.size() == 2 && ids.size() == 1;
  if (is_one_sided) {
    for (std::vector<Forest::Vote>& leaf : forest.leaves) {
      for (Forest::Vote& vote : leaf) vote.target = 0;
    }
    if (base.size() == 2) base = {*ids.begin() == 0 ? base[0] : base[1]};
  } else {
    forest.targets = classes.tensor.size();
  }
  Buffer scores = tree_scores(node, std::move(forest), Aggregate::Sum, base, kFloat32);
  if (is_one_sided) scores = for_both_classes(node.graph, scores, is_probability);
  return classified(node, classes, scores, scores);
}

Values regress_by_trees(NodeView& node) {
  using enum Aggregate;
  constexpr std::array kByName = {Sum, Average, Min, Max};
  const Aggregate how =
      kByName[choice_of(node, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  Forest forest = read_forest_by_ids(node, "target");
  forest.targets = node.integer("n_targets", 1);
  // With one target ONNX Runtime takes a leaf's first vote, and skl2onnx repeats votes, relying on
  // it.
  for (std::vector<Forest::Vote>& leaf : forest.leaves) {
    if (forest.targets == 1 && leaf.size() > 1) leaf.resize(1);
  }
  return regressed(node, tree_scores(node, std::move(forest), how,
                                     precise_reals(node, "base_values"), kFloat32));
}

template <class Choice>
Choice numbered(NodeView& node, const std::string& attribute, Choice fallback, Choice last) {
  const int64_t number = node.integer(attribute, static_cast<int64_t>(fallback));
  if (number < 0 || number > static_cast<int64_t>(last))
    fail("'{}' cannot be {}", attribute, number);
  return static_cast<Choice>(number);
}

Values run_trees(NodeView& node) {
  require_floats(node.input(0));
  Forest forest = read_forest_by_positions(node);
  forest.targets = node.integer("n_targets", 1);
  const Aggregate how = numbered(node, "aggregate_function", Aggregate::Sum, Aggregate::Max);
  const Buffer scores = tree_scores(node, std::move(forest), how, {}, node.input(0)->type);
  const Link link = numbered(node, "post_transform", Link::None, Link::Probit);
  return {Value::of(apply_link(node.graph, scores, link))};
}

StructureTranslator of_numbers(Values (*predict)(NodeView&)) {
  return [=](NodeView& node, const Values&, const Scope&) { return predict(node); };
}

}  // namespace

StructureTable predictor_operators() {
  return {
      {"ai.onnx.ml::LinearClassifier", of_numbers(classify_linearly)},
      {"ai.onnx.ml::LinearRegressor", of_numbers(regress_linearly)},
      {"ai.onnx.ml::SVMClassifier", of_numbers(classify_by_vectors)},
      {"ai.onnx.ml::SVMRegressor", of_numbers(regress_by_vectors)},
      {"ai.onnx.ml::TreeEnsemble", of_numbers(run_trees)},
      {"ai.onnx.ml::TreeEnsembleClassifier", of_numbers(classify_by_trees)},
      {"ai.onnx.ml::TreeEnsembleRegressor", of_numbers(regress_by_trees)},
  };
}

}  // namespace tw::onnx
