#pragma once

// A compiled model takes and gives tensors of numbers. An input or an output that the file declares
// as a container is two of them, and the second is named after the first:
//
//   declared            NAME                         the second
//   a map               its values                   NAME.keys
//   a sequence of maps  a row of values for each     NAME.keys
//   a sequence          its items, padded alike      NAME.extents, a row for each item

#include "import/onnx/model.h"
#include "import/onnx/value.h"

namespace tw::onnx {

std::string second_tensor_name(const ValueInfo& container);

/// The tensors that stand for an input. Fails if it is of a form that no operator takes.
std::vector<ValueInfo> tensors_of_input(const ValueInfo& input);
Value value_of_input(const ValueInfo& input, const std::vector<Buffer>& tensors);

/// Fails unless the value is what the file declares.
void add_output(GraphBuilder& graph, const ValueInfo& declared, const Value& value);

}  // namespace tw::onnx
