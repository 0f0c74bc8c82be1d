#pragma once

// NumPy's subscripts of arrays, as in x[:, rows, columns].
//
// A subscript has a tensor of indices for each leading axis, or null for a colon. A mask of bools
// stands for as many axes as it has. The indices are broadcast together, and their shape takes the
// place of their axes if those are neighbours. Otherwise it comes first.

#include "ops/updates.h"

namespace tw {

Buffer take_subscript(GraphBuilder& graph, const Buffer& x, const std::vector<Buffer>& subscript);

/// A copy of `x` into which `values` are merged. They broadcast to what the subscript would take.
Buffer put_subscript(GraphBuilder& graph, const Buffer& x, const std::vector<Buffer>& subscript,
                     const Buffer& values, Merge how);

}  // namespace tw
