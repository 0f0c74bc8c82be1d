#include "ops/ngrams.h"

#include <utility>

#include "ops/creation.h"
#include "ops/elementwise.h"

namespace tw {
namespace {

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

}  // namespace

Buffer tf_idf(GraphBuilder& graph, const Buffer& tokens, const std::vector<Ngrams>& vocabulary,
              int64_t skips, const std::vector<float>& weights, TermWeighting weighting) {
  const int64_t width = std::ssize(weights);
  Buffer counts = full(graph, {tokens->shape[0], width}, make_const(kFloat32, 0));
  for (const Ngrams& grams : vocabulary) {
    const Dims& own = grams.columns;
    const Buffer found = count_grams(
        graph, tokens, table_of(graph, grams.tokens, {std::ssize(own), grams.size}), skips);
    Dims sources(weights.size(), -1);
    for (size_t i = 0; i < own.size(); ++i) {
      if (std::exchange(sources[own[i]], i) >= 0) fail("two n-grams have the index {}", own[i]);
    }
    const Buffer source = table_of(graph, sources, {width});
    counts = graph.compute(counts->shape, [&](const Exprs& at) {
      const Expr row = source[{at[1]}];
      return counts[at] + select(lt(row, 0), 0, found[{at[0], maximum(row, 0)}]);
    });
  }
  const Buffer factors = graph.literal(kFloat32, {width}, {weights.begin(), weights.end()});
  return elementwise(graph, {counts, factors}, [&](const Exprs& v) {
    if (weighting == TermWeighting::Count) return v[0];
    return (weighting == TermWeighting::Presence ? minimum(v[0], 1) : v[0]) * v[1];
  });
}

}  // namespace tw
