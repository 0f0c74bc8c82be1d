#pragma once

#include "import/onnx/importer.h"

namespace tw::onnx {

struct Findings {
  std::vector<Buffer> inputs;
  /// As the nodes compute them if nothing blocks, and otherwise as far as the file declares them.
  std::vector<Buffer> outputs;
  /// Each reason why the model cannot be compiled.
  std::vector<std::string> blockers;
  /// How many nodes follow a blocker, and have inputs whose shapes the file does not declare.
  int64_t unchecked_nodes = 0;
  /// The inputs for each of whose values the model is compiled anew.
  std::vector<std::string> deciding_inputs;
};

/// Imports as much of the model as it can, going on after each failure.
Findings check_model(const ModelProto& model, const PinnedShapes& shapes,
                     const CustomOperators& custom);

}  // namespace tw::onnx
