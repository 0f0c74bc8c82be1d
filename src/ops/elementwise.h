#pragma once

#include "ops/axes.h"

namespace tw {

using Formula = std::function<Expr(const Exprs& elements)>;

/// Applies `formula` to matching elements of the inputs, with broadcasting.
Buffer elementwise(GraphBuilder& graph, const std::vector<Buffer>& inputs, const Formula& formula);
Buffer elementwise(GraphBuilder& graph, Op op, const std::vector<Buffer>& inputs);
/// Takes inputs of one type. It works in float32 on float16, so that a formula of several steps
/// rounds once. A float result gets the inputs' type.
Buffer elementwise_widened(GraphBuilder& graph, const std::vector<Buffer>& inputs,
                           const Formula& formula);
/// `op` of each element and the element of the vector `per_channel` at its index along `axis`.
Buffer along_axis(GraphBuilder& graph, Op op, const Buffer& x, const Buffer& per_channel,
                  size_t axis);

// These three take one input or more, and combine them from left to right.
Buffer combine_all(GraphBuilder& graph, Op op, const std::vector<Buffer>& inputs);
Buffer sum_of_all(GraphBuilder& graph, const std::vector<Buffer>& inputs);
Buffer mean_of_all(GraphBuilder& graph, const std::vector<Buffer>& inputs);

Buffer where(GraphBuilder& graph, const Buffer& condition, const Buffer& if_true,
             const Buffer& if_false);
/// The bounds may have any type. Where they cross, `high` wins.
Buffer clip(GraphBuilder& graph, const Buffer& x, const Expr& low, const Expr& high);
/// Reads the same bits as another type of the same width. A bool is a byte.
Buffer reinterpret_elements(GraphBuilder& graph, const Buffer& x, DType type);

/// `base` to the power of `exponent`, in the type of `base`. Whole numbers are exact.
Buffer raise(GraphBuilder& graph, const Buffer& base, const Buffer& exponent);

}  // namespace tw
