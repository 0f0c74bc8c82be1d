#pragma once

// NumPy's .npy and .npz files.

#include "support/tensor.h"

namespace tw {

/// Reads either byte order and either memory order. The result is native and row-major.
Tensor parse_npy(std::string_view bytes);
std::string format_npy(const Tensor& tensor);

/// The arrays of an .npz file, compressed or not, or the one unnamed array of an .npy file.
std::vector<NamedTensor> read_arrays(const std::string& path);
/// Writes an .npy file if the path ends so, and otherwise an .npz file.
void write_arrays(const std::string& path, const std::vector<NamedTensor>& arrays);

}  // namespace tw
