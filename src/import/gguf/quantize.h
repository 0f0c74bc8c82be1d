#pragma once

// Quantising float weights as they are read. Every CPU gives the same bytes.

#include "import/gguf/file.h"

namespace tw::gguf {

/// `scheme` is "q8_0" or "q4_k". With the second, the tables of tokens still get Q8_0, and rows
/// that are not whole blocks of Q4_K get Q4_1. Routers, and all that is no matrix, stay as they
/// are.
void quantize_matrices(File& file, std::string_view scheme, int threads);

/// Those of a tensor of the type F32, F16 or BF16.
std::vector<float> floats_of(std::string_view name, const TensorInfo& tensor);
TensorInfo vector_tensor(const std::vector<float>& values);

}  // namespace tw::gguf
