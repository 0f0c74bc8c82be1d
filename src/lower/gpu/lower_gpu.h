#pragma once

#include "lower/lower.h"
#include "target/gpu.h"

namespace tw {

/// Turns a scheduled function into launches: see launch.h. The parameters are as `lower` makes
/// them. Fails, with the reason, on bindings that this GPU cannot honour.
LoweredKernel lower_for_gpu(const Function& func, const Gpu& gpu,
                            const std::vector<Buffer>& weights = {});

}  // namespace tw
