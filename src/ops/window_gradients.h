#pragma once

// The gradients of convolutions and pools with explicit padding. `gradient` is that of the result,
// and `space` has the spatial extents of the input. Every sum gathers, so its order is fixed.

#include "ops/windows.h"

namespace tw {

Buffer image_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& weights,
                      const Window& window, int64_t groups, const Exprs& space);
Buffer filter_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& x,
                       const Window& window, int64_t groups);

/// `places` are those of `peak_places`.
Buffer max_pool_gradient(GraphBuilder& graph, const Buffer& gradient, const Buffer& places,
                         const Window& window, const Exprs& space);
Buffer average_pool_gradient(GraphBuilder& graph, const Buffer& gradient, const Window& window,
                             const Divisor& divisor, const Exprs& space);

}  // namespace tw
