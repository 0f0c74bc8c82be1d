#pragma once

#include <set>

#include "import/onnx/model.h"

namespace tw::onnx {

/// The files that hold its tensors, as the model names them.
std::set<std::string> external_locations(const ModelProto& model);

/// Maps each file that a tensor names, or notes why it cannot. A file must lie in the folder of
/// `model_path`, or beside the file that this is a link to, as in a Hugging Face cache.
void map_external_data(ModelProto& model, const std::string& model_path);

}  // namespace tw::onnx
