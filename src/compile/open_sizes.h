#pragma once

// Deep in a network an open extent is a formula, such as (height - 1) // 32 + 1. A kernel need not
// know that: it takes the extent as a symbol of its own. Proofs about it are then short, and layers
// that differ only in such extents become equal, and share their code.

#include "ir/stmt.h"

namespace tw {

struct PlainSizes {
  Function func;
  /// Each new symbol, in terms of the old ones.
  VarMap values;
};

/// The function with a symbol for each formula in its extents. Parameters keep their positions.
/// Their extents cannot be negative, nor can those of the `checked` temporaries.
PlainSizes name_open_sizes(const Function& func, const std::vector<Buffer>& checked);

}  // namespace tw
