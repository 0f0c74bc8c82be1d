#pragma once

#include "ops/axes.h"

namespace tw {

/// NumPy's einsum. Operands are contracted two at a time, from left to right.
Buffer einsum(GraphBuilder& graph, std::string equation, const std::vector<Buffer>& inputs);

}  // namespace tw
