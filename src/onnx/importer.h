#pragma once

#include "graph/graph.h"
#include "onnx/model.h"

namespace tw::onnx {

using PinnedShapes = std::map<std::string, Dims>;

/// An extent that the model leaves open, and `shapes` does not pin, becomes a symbol.
Graph import_model(const Model& model, const PinnedShapes& shapes = {});

}  // namespace tw::onnx
