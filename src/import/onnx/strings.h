#pragma once

// Which of the ordinary operators take strings. Those only move, count or compare elements, so
// they work on the strings' codes as they are.

#include "import/onnx/model.h"
#include "import/onnx/value.h"

namespace tw::onnx {

/// Whether the node's results are strings. Fails if it is given strings that it cannot take.
bool gives_strings(const NodeProto& node, const Values& inputs);

}  // namespace tw::onnx
