#pragma once

#include "graph/builder.h"

namespace tw {

/// The value for a scalar parameter, or null if none is given.
using ScalarSource = std::function<Expr(const Var& parameter)>;

/// Adds a loop-IR function to the graph. The arrays that it only reads are `inputs`, in order, and
/// their shapes give its sizes their values. The arrays that it writes are returned, in order.
std::vector<Buffer> apply_function(GraphBuilder& graph, const Function& func,
                                   const std::vector<Buffer>& inputs, const ScalarSource& scalar);

}  // namespace tw
