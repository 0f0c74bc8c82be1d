#pragma once

#include "ops/axes.h"

namespace tw {

/// Of each matrix in the last two axes, whose size must be fixed and small.
Buffer determinant(GraphBuilder& graph, const Buffer& x);

}  // namespace tw
