#pragma once

// A model's inputs and outputs as its file declares them, for a face that has strings, lists and
// maps. import/onnx/ports.h and vocabulary.h say which tensors stand for those.

#include "engine/source.h"
#include "import/onnx/model.h"

namespace tw {

/// Whether it is more than a tensor of numbers.
inline bool is_rich(const onnx::ValueInfo& info) {
  return info.has_strings() || info.is_container();
}

struct Ports {
  // By the position of the value's first tensor. Tensors of numbers are left out.
  std::map<size_t, onnx::ValueInfo> rich_inputs;
  std::map<size_t, onnx::ValueInfo> rich_outputs;
  /// Lives as long as the source.
  const onnx::Vocabulary* vocabulary = nullptr;
};

Ports ports_of(const Source& source);

/// The items of a sequence, from its two tensors.
std::vector<Tensor> split_sequence(const Tensor& items, const Tensor& extents);

}  // namespace tw
