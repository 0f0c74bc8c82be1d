#pragma once

// The two ways in which ai.onnx.ml writes a forest into attributes.

#include "import/onnx/operator.h"
#include "ops/traditional/forest.h"

namespace tw::onnx {

/// Nodes and leaves in one list, with ids. `votes` starts the names of the leaves' attributes.
Forest read_forest_by_ids(NodeView& node, const std::string& votes);
/// Those of TreeEnsemble, which has a list for each, and refers to positions.
Forest read_forest_by_positions(NodeView& node);

/// An attribute of floats, or else its more precise form "..._as_tensor". It may be absent.
std::vector<double> precise_reals(NodeView& node, const std::string& attribute);

}  // namespace tw::onnx
