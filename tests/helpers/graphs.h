#pragma once

// Small models, built from the graph's own operators with seeded weights.

#include "graph/graph.h"

namespace tw::testing {

Tensor random_tensor(const Dims& dims, unsigned seed, double scale = 1);

/// Strided, Winograd, depthwise and grouped convolutions with pooling. The batch is symbolic.
Graph convolutional_model();
/// One layer of attention, a layer norm and a GELU. The batch and the length are symbolic.
Graph transformer_model();
/// A sum of squares over 100,003 elements per row. The number of rows is symbolic.
Graph long_reduction_model();
/// Linear layers whose codes have 8, 4 and 6 bits, or pick from a table. The rows are symbolic.
Graph quantized_model();
/// Convolutions and a product of bytes, many of which are at the ends of their ranges.
Graph integer_model();

/// The shape of the model's input, with this batch size.
Dims input_dims(const Graph& graph, int64_t batch);

}  // namespace tw::testing
