#pragma once

// Support vector machines, with a classifier for each pair of classes. The pairs come in the order
// (0, 1), (0, 2), ..., (1, 2), ... All values are float32.

#include "ops/axes.h"

namespace tw {

struct SimilarityFunction {
  enum class Kind : std::uint8_t { Linear, Polynomial, Radial, Sigmoid };
  Kind kind = Kind::Linear;
  double gamma = 0;
  double offset = 0;
  double degree = 0;
};

/// The squared distance from each row of `x` to each row of `points`.
Buffer squared_distances(GraphBuilder& graph, const Buffer& x, const Buffer& points);
/// The machine's kernel function of each row of `x` and each row of `vectors`.
Buffer similarities(GraphBuilder& graph, const Buffer& x, const Buffer& vectors,
                    const SimilarityFunction& function);

/// (rows, pairs), positive for the first class of a pair. The vectors come class by class, in these
/// `counts`. `weights` has a row of them for each of a vector's other classes.
Buffer pairwise_margins(GraphBuilder& graph, const Buffer& similarity, const Dims& counts,
                        const std::vector<float>& weights, const Buffer& biases);

/// How many pairs each class wins.
Buffer count_wins(GraphBuilder& graph, const Buffer& margins, int64_t classes);

/// The probability of each class. Platt's sigmoid, with a slope and a bias for each pair, gives
/// those within pairs.
Buffer class_probabilities(GraphBuilder& graph, const Buffer& margins, int64_t classes,
                           const Buffer& slopes, const Buffer& biases);

}  // namespace tw
