#pragma once

#include "import/onnx/operator.h"
#include "ops/windows.h"

namespace tw::onnx {

/// The window that a node's attributes and these weights describe.
Window convolution_window(NodeView& node, const Buffer& weights);
Window pooling_window(NodeView& node);

}  // namespace tw::onnx
