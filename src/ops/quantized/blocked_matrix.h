#pragma once

// Matrices of unsigned codes of 2, 4 or 8 bits, with a scale for each block of a row.

#include "ops/quantized/linear.h"

namespace tw {

/// The first `count` codes along the last axis of `bytes`, each of which holds its lowest first.
Buffer unpack_codes(GraphBuilder& graph, const Buffer& bytes, int bits, const Expr& count);

/// `x` times the transpose of the weights, plus a bias that may be null. Each run of 32 inputs is
/// first rounded to bytes. The weights have fixed extents, and their block is a power of two from
/// 16 up. Without zero points, the middle code stands for zero.
Buffer rounded_matmul(GraphBuilder& graph, const Buffer& x, const Quantized& weights, int bits,
                      const Buffer& bias);

}  // namespace tw
