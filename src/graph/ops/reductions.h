#pragma once

// Reductions along axes, and the normalisations that are built on them.

#include "graph/ops/axes.h"

namespace tw {

/// The type in which sums of this type are taken: float16 is too coarse to accumulate in.
DType accumulator_type(DType type);
Buffer convert(GraphBuilder& graph, const Buffer& x, DType type);

/// Reduces `term` of each element, or the element itself.
Buffer reduce(GraphBuilder& graph, const Buffer& x, Reducer reducer, Axes axes, bool keep_dims,
              const std::function<Expr(const Expr&)>& term = {});
Buffer mean(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);

Buffer softmax(GraphBuilder& graph, const Buffer& x, const Axes& axes);

struct Standardized {
  /// (x - mean) * inverse_deviation
  Buffer value;
  /// These two keep the reduced dimensions, at extent 1.
  Buffer mean;
  Buffer inverse_deviation;
};
Standardized standardize(GraphBuilder& graph, const Buffer& x, const Axes& axes, double epsilon);

}  // namespace tw
