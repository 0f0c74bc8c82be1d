#pragma once

#include "ops/axes.h"

namespace tw {

using Formula = std::function<Expr(const Exprs& elements)>;

/// Applies `formula` to matching elements of the inputs, with broadcasting.
Buffer elementwise(GraphBuilder& graph, const std::vector<Buffer>& inputs, const Formula& formula);
Buffer elementwise(GraphBuilder& graph, Op op, const std::vector<Buffer>& inputs);
/// `op` of each element and the element of the vector `per_channel` at its index along `axis`.
Buffer along_axis(GraphBuilder& graph, Op op, const Buffer& x, const Buffer& per_channel,
                  size_t axis);

/// `base` to the power of `exponent`, in the type of `base`. Whole numbers are exact.
Buffer raise(GraphBuilder& graph, const Buffer& base, const Buffer& exponent);

}  // namespace tw
