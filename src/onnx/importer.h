#pragma once

#include "graph/graph.h"
#include "onnx/model.h"

namespace tw::onnx {

using PinnedShapes = std::map<std::string, Dims>;

using PinnedValues = std::map<std::string, Tensor>;

/// An extent that the model leaves open, and `shapes` does not pin, becomes a symbol. The inputs in
/// `values` stay in the signature, but the nodes take them for constants. Throws NeedsInputValues
/// if a rank or an axis depends on any other input.
Graph import_model(const Model& model, const PinnedShapes& shapes = {},
                   const PinnedValues& values = {});

/// A graph without nodes, whose outputs are what the file declares: it may omit their shapes.
Graph declared_signature(const Model& model, const PinnedShapes& shapes);

}  // namespace tw::onnx
