#pragma once

// Reductions along axes, and softmax.

#include "ops/axes.h"

namespace tw {

/// The type in which sums of this type are taken: a narrow float is too coarse to accumulate in.
DType accumulator_type(DType type);
Buffer convert(GraphBuilder& graph, const Buffer& x, DType type);

/// Reduces `term` of each element, or the element itself.
Buffer reduce(GraphBuilder& graph, const Buffer& x, Reducer reducer, Axes axes, bool keep_dims,
              const std::function<Expr(const Expr&)>& term = {});
Buffer mean(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);
/// The `p`th root of the sum of the magnitudes to the power `p`.
Buffer norm(GraphBuilder& graph, const Buffer& x, int64_t p, const Axes& axes, bool keep_dims);
Buffer sum_of_squares(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);
Buffer log_sum(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);
Buffer log_sum_exp(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);
/// The least and the greatest element. Of none, they are the highest and the lowest number.
std::pair<Expr, Expr> extremes(GraphBuilder& graph, const Buffer& x);
/// The index of the first, or last, least or greatest element along `axis`. A NaN counts as both.
Buffer position_of(GraphBuilder& graph, const Buffer& x, Reducer extreme, size_t axis,
                   bool keep_dims, bool last);

Buffer softmax(GraphBuilder& graph, const Buffer& x, const Axes& axes);
/// Gives zeros where all the inputs are minus infinity.
Buffer softmax_or_zeros(GraphBuilder& graph, const Buffer& x, const Axes& axes);
Buffer log_softmax(GraphBuilder& graph, const Buffer& x, const Axes& axes);

}  // namespace tw
