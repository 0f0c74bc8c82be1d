#pragma once

#include "import/onnx/operator.h"
#include "ops/quantized/linear.h"

namespace tw::onnx {

/// The inputs at these positions. The zero point may be absent.
inline Quantized quantized_input(const NodeView& node, size_t codes, size_t scale, size_t zero) {
  return {node.input(codes), {node.input(scale), node.optional_input(zero)}};
}

/// `f` of an image, which is channels-last if the node's attribute says so.
Buffer with_channels_first(NodeView& node, const Buffer& x,
                           const std::function<Buffer(const Buffer&)>& f);

}  // namespace tw::onnx
