#pragma once

#include <set>

#include "import/onnx/model.h"

namespace tw::onnx {

/// The files that hold its tensors, as the model names them.
std::set<std::string> external_locations(const ModelProto& model);

/// Maps each file that a tensor names, or notes why it cannot. `place` is the model's file, or a
/// folder. A file must lie in that folder, or beside the file that the model is a link to, as in a
/// Hugging Face cache.
void map_external_data(ModelProto& model, const std::string& place);

}  // namespace tw::onnx
