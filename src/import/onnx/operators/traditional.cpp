// Feature extraction for traditional machine learning.

#include "import/onnx/operators/formulas.h"
#include "ops/movement.h"
#include "ops/ngrams.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMostFeatures = int64_t{1} << 28;

Outputs vectorize_tokens(NodeView& node) {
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
  std::vector<Ngrams> vocabulary;
  size_t seen = 0;
  for (size_t size = 1; size < starts.size(); ++size) {
    const Dims items = slice(pool, starts[size - 1], starts[size]);
    const Dims own = slice(columns, seen, seen + items.size() / size);
    if (own.size() * size != items.size()) fail("the pool does not divide into indexed n-grams");
    seen += own.size();
    const auto n = static_cast<int64_t>(size);
    if (n < node.integer("min_gram_length") || n > node.integer("max_gram_length") || own.empty())
      continue;
    vocabulary.push_back({n, items, own});
  }
  const std::vector<float> given = node.reals("weights", std::vector<float>(columns.size(), 1));
  if (given.size() != columns.size()) fail("there must be one weight for each n-gram");
  std::vector<float> by_column(static_cast<size_t>(width), 1);
  for (size_t i = 0; i < given.size(); ++i) by_column[columns[i]] = given[i];
  // In the order of TermWeighting.
  const auto mode = static_cast<TermWeighting>(choice_of(node, "mode", {"TF", "IDF", "TFIDF"}));
  const Buffer y = tf_idf(graph, tokens, vocabulary, skips, by_column, mode);
  return x.rank() == 2 ? y : reshape(graph, y, {width});
}

Outputs extract_features(NodeView& node) {
  const Buffer& given = node.input(0);
  require_rank(given, 1, SIZE_MAX, "the input");
  const Buffer x = given.rank() > 1 ? given : reshape(node.graph, given, {1, given->shape[0]});
  return gather(node.graph, x, as_vector(node.graph, node.input(1)), x.rank() - 1);
}

Outputs binarize(NodeView& node) {
  return apply_unary(node, [&](const Expr& x) {
    return cast(x.type(), lt(node.real("threshold", 0), cast(kFloat64, x)));
  });
}

}  // namespace

OperatorTable traditional_operators() {
  return {{"TfIdfVectorizer", vectorize_tokens},
          {"ai.onnx.ml::ArrayFeatureExtractor", extract_features},
          {"ai.onnx.ml::Binarizer", binarize}};
}

}  // namespace tw::onnx
