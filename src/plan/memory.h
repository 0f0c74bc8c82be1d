#pragma once

#include "plan/plan.h"

namespace tw {

/// Every tensor starts at a multiple of this many bytes.
inline constexpr int64_t kTensorAlignment = 64;

Expr byte_size(const Buffer& buffer);

/// Places in the arena each tensor that a call uses and no step places. Tensors whose lives do not
/// overlap share memory. Those whose sizes become known at the same point share a region.
Plan assign_memory(const Plan& plan);

}  // namespace tw
