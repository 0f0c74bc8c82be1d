// Feature extraction for traditional machine learning.

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/labels.h"
#include "ops/movement.h"
#include "ops/ngrams.h"
#include "ops/reductions.h"
#include "ops/traditional/scores.h"
#include "ops/traditional/support_vectors.h"
#include "ops/traditional/tables.h"

namespace tw::onnx {
namespace {

constexpr int64_t kMostFeatures = int64_t{1} << 28;

Outputs vectorize_tokens(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Buffer tokens = as_rows(node);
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

/// There must be one number for all features, or one for each.
Buffer per_feature(NodeView& node, const Buffer& numbers) {
  require_rank(node.input(0), 1, SIZE_MAX, "the input");
  require_broadcast_to(node.graph, numbers, node.input(0)->shape, "an attribute");
  return numbers;
}

Outputs rescale(NodeView& node) {
  const DType type = node.input(0)->type == kFloat64 ? kFloat64 : kFloat32;
  const auto numbers = [&](const char* attribute) {
    return per_feature(node, table_of(node.graph, type, node.reals(attribute)));
  };
  return elementwise(
      node.graph, {node.input(0), numbers("offset"), numbers("scale")},
      [&](const Exprs& v) { return cast(kFloat32, (cast(type, v[0]) - v[1]) * v[2]); });
}

Outputs impute(NodeView& node) {
  const Buffer& x = node.input(0);
  const double real = node.real("replaced_value_float", 0);
  const int64_t whole = node.integer("replaced_value_int64", 0);
  const Expr gap = x->type.is_float() ? make_const(x->type, real) : make_const(x->type, whole);
  const Buffer fills = per_feature(
      node, labels_of(node, {"imputed_value_floats", "imputed_value_int64s"}).constant(node.graph));
  return elementwise(node.graph, {x, fills}, [&](const Exprs& v) {
    return select(eq(v[0], gap) | (ne(v[0], v[0]) & ne(gap, gap)), cast(x->type, v[1]), v[0]);
  });
}

Outputs normalize_features(NodeView& node) {
  require_rank(node.input(0), 1, 2, "the input");
  const auto kind = static_cast<RowNorm>(choice_of(node, "norm", {"MAX", "L1", "L2"}));
  return normalize_rows(node.graph, convert(node.graph, node.input(0), kFloat32), kind);
}

/// Each input is cut or padded with zeros to its stated width.
Outputs join_features(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Dims widths = node.integers("inputdimensions");
  require_extents(graph, {widths.begin(), widths.end()});
  std::vector<Buffer> parts = node.inputs();
  if (parts.size() != widths.size()) fail("'inputdimensions' must have a width for each input");
  for (size_t at = 0; at < parts.size(); ++at) {
    const Buffer x = convert(graph, parts[at], kFloat32);
    const Expr width = x.rank() < 2 ? x.size() : product(slice(x->shape, 1));
    parts[at] = pad(graph, reshape(graph, x, {x.rank() < 2 ? 1 : x->shape[0], width}), {0, 0},
                    {0, widths[at] - width}, make_const(kFloat32, 0));
  }
  return concatenate(graph, parts, 1);
}

Outputs measure_distances(NodeView& node) {
  for (const size_t position : {0U, 1U}) require_rank(node.input(position), 2, 2, "each input");
  require_same_type(node.inputs());
  require_floats(node.input(0));
  const Buffer squares = squared_distances(node.graph, node.input(0), node.input(1));
  if (choice_of(node, "metric", {"sqeuclidean", "euclidean"}) == 0) return squares;
  return elementwise(node.graph, Op::Sqrt, {squares});
}

}  // namespace

OperatorTable traditional_operators() {
  return {{"TfIdfVectorizer", vectorize_tokens},
          {"ai.onnx.ml::ArrayFeatureExtractor", extract_features},
          {"ai.onnx.ml::Binarizer", binarize},
          {"ai.onnx.ml::FeatureVectorizer", join_features},
          {"ai.onnx.ml::Imputer", impute},
          {"ai.onnx.ml::Normalizer", normalize_features},
          {"ai.onnx.ml::Scaler", rescale},
          {"com.microsoft::CDist", measure_distances}};
}

}  // namespace tw::onnx
