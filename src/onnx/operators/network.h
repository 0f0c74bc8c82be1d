#pragma once

#include "graph/ops/windows.h"
#include "onnx/operator.h"

namespace tw::onnx {

/// The window that a node's attributes and these weights describe.
Window convolution_window(NodeView& node, const Buffer& weights);

}  // namespace tw::onnx
