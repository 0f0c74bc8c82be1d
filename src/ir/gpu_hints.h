#pragma once

// The keys by which the rules ask a GPU's lowering for more speed. Neither changes what a loop
// means, and each is passed over where it cannot be honoured.

#include "ir/expr.h"

namespace tw {

/// On a loop whose steps start by filling shared memory: see lower/gpu/prefetch_tiles.cpp.
inline constexpr const char* kDoubleBuffer = "double_buffer";
/// On the loop over the terms of a warp's product: see lower/gpu/use_tensor_cores.cpp.
inline constexpr const char* kTensorCores = "tensor_cores";

/// The value of 16 bits or fewer that `e` only widens, perhaps with zeros for padding. Otherwise
/// `e`.
Expr narrow_form(const Expr& e);

}  // namespace tw
