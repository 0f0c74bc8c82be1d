#pragma once

// Noise is a hash of a seed, of the loops' counters and of the element's position. So it is the
// same in every call, on every machine and for any number of threads.

#include "ops/axes.h"

namespace tw {

struct NoiseSeed {
  uint32_t value = 0;
  /// The counters of the loops around the draw, so that each iteration gets other noise.
  Exprs counters;
};

// `type` is a float type.
Buffer uniform_noise(GraphBuilder& graph, const NoiseSeed& seed, const Exprs& shape, DType type,
                     double low, double high);
Buffer normal_noise(GraphBuilder& graph, const NoiseSeed& seed, const Exprs& shape, DType type,
                    double centre, double deviation);

/// Each element is 1 with its own chance, and otherwise 0.
Buffer bernoulli(GraphBuilder& graph, const NoiseSeed& seed, const Buffer& chance, DType type);

}  // namespace tw
