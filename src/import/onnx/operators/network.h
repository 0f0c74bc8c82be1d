#pragma once

#include "import/onnx/operator.h"
#include "ops/windows.h"

namespace tw::onnx {

/// The window that a node's attributes and these weights describe.
Window convolution_window(NodeView& node, const Buffer& weights);
Window pooling_window(NodeView& node);

/// What Conv and Gemm give, for the operators that add to them.
Buffer convolution_of(NodeView& node);
Buffer gemm_of(NodeView& node);

}  // namespace tw::onnx
