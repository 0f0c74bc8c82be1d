#pragma once

#include "ops/axes.h"

namespace tw {

/// NumPy's matmul: leading dimensions broadcast, and a vector counts as one row or one column.
Buffer matmul(GraphBuilder& graph, const Buffer& a, const Buffer& b);

}  // namespace tw
