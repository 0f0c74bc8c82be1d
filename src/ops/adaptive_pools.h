#pragma once

// Pools that cut each axis into a given number of stretches. Neighbours may share an element.

#include "ops/axes.h"

namespace tw {

/// The result has this shape.
Buffer adaptive_average_pool(GraphBuilder& graph, const Buffer& x, const Exprs& shape);
/// From the gradient of the result, that of an input of this shape.
Buffer adaptive_average_pool_gradient(GraphBuilder& graph, const Buffer& gradient,
                                      const Exprs& shape);

}  // namespace tw
