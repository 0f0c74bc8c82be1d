// Feature extraction for traditional machine learning.

#include <utility>

#include "import/onnx/operators/formulas.h"
#include "ops/movement.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMostFeatures = int64_t{1} << 28;

Buffer table_of(GraphBuilder& graph, const Dims& values, const Dims& dims) {
  return graph.literal(kInt64, dims, {values.begin(), values.end()});
}

/// How often each row of `grams` occurs in each row of `tokens`, with up to `skips` between items.
Buffer count_grams(GraphBuilder& graph, const Buffer& tokens, const Buffer& grams, int64_t skips) {
  const Expr& length = tokens->shape[1];
  const int64_t size = grams->shape[1].as_int().value();
  return graph.reduce({tokens->shape[0], grams->shape[0]}, Reducer::Sum,
                      {size == 1 ? 1 : minimum(skips, length) + 1, length},
                      [&](const Exprs& at, const Exprs& step) {
                        const auto place = [&](int64_t i) { return step[1] + (step[0] + 1) * i; };
                        Expr matches = lt(place(size - 1), length);
                        for (int64_t i = 0; i < size; ++i) {
                          const Expr token = tokens[{at[0], minimum(place(i), length - 1)}];
                          matches = matches & eq(cast(kInt64, token), grams[{at[1], i}]);
                        }
                        return cast(kFloat32, matches);
                      });
}

Outputs tf_idf(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_rank(x, 1, 2, "the input");
  const Buffer tokens = x.rank() == 2 ? x : reshape(graph, x, {1, x->shape[0]});
  const Dims pool = node.integers("pool_int64s");
  const Dims starts = concat(node.integers("ngram_counts"), {std::ssize(pool)});
  const Dims columns = node.integers("ngram_indexes");
  const int64_t skips = node.integer("max_skip_count");
  if (!std::ranges::is_sorted(starts) || starts[0] < 0 || skips < 0 || columns.empty() ||
      std::ranges::min(columns) < 0 || std::ranges::max(columns) >= kMostFeatures) {
    fail("the counts must rise through the pool, and no index or skip may be negative");
  }
  const int64_t width = std::ranges::max(columns) + 1;
  Buffer counts = graph.compute({tokens->shape[0], width},
                                [](const Exprs&) { return make_const(kFloat32, 0); });
  size_t seen = 0;
  for (size_t size = 1; size < starts.size(); ++size) {
    const Dims items = slice(pool, starts[size - 1], starts[size]);
    const Dims own = slice(columns, seen, seen + items.size() / size);
    if (own.size() * size != items.size()) fail("the pool does not divide into indexed n-grams");
    seen += own.size();
    const auto n = static_cast<int64_t>(size);
    if (n < node.integer("min_gram_length") || n > node.integer("max_gram_length") || own.empty())
      continue;
    const Buffer found =
        count_grams(graph, tokens, table_of(graph, items, {std::ssize(own), n}), skips);
    Dims sources(static_cast<size_t>(width), -1);
    for (size_t i = 0; i < own.size(); ++i) {
      if (std::exchange(sources[own[i]], i) >= 0) fail("two n-grams have the index {}", own[i]);
    }
    const Buffer source = table_of(graph, sources, {width});
    counts = graph.compute(counts->shape, [&](const Exprs& at) {
      const Expr row = source[{at[1]}];
      return counts[at] + select(lt(row, 0), 0, found[{at[0], maximum(row, 0)}]);
    });
  }
  const std::vector<float> given = node.reals("weights", std::vector<float>(columns.size(), 1));
  if (given.size() != columns.size()) fail("there must be one weight for each n-gram");
  Exprs by_column(static_cast<size_t>(width), 1.0);
  for (size_t i = 0; i < given.size(); ++i) by_column[columns[i]] = given[i];
  const size_t mode = choice_of(node, "mode", {"TF", "IDF", "TFIDF"});
  const Buffer y = elementwise(
      graph, {counts, graph.literal(kFloat32, {width}, by_column)}, [&](const Exprs& v) {
        return mode == 0 ? v[0] : (mode == 1 ? minimum(v[0], 1) : v[0]) * v[1];
      });
  return x.rank() == 2 ? y : reshape(graph, y, {width});
}

Outputs extract_features(NodeView& node) {
  const Buffer& given = node.input(0);
  require_rank(given, 1, SIZE_MAX, "the input");
  const Buffer x = given.rank() > 1 ? given : reshape(node.graph, given, {1, given->shape[0]});
  return gather(node.graph, x, reshape(node.graph, node.input(1), {node.input(1).size()}),
                x.rank() - 1);
}

Outputs binarize(NodeView& node) {
  return apply_unary(node, [&](const Expr& x) {
    return cast(x.type(), lt(node.real("threshold", 0), cast(kFloat64, x)));
  });
}

}  // namespace

OperatorTable traditional_operators() {
  return {{"TfIdfVectorizer", tf_idf},
          {"ai.onnx.ml::ArrayFeatureExtractor", extract_features},
          {"ai.onnx.ml::Binarizer", binarize}};
}

}  // namespace tw::onnx
