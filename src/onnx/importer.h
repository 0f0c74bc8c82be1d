#pragma once

#include "graph/graph.h"
#include "onnx/operator.h"

namespace tw::onnx {

using PinnedShapes = std::map<std::string, Dims>;

using PinnedValues = std::map<std::string, Tensor>;

/// By operator name, with "domain::" in front outside the default domain.
using CustomOperators = std::map<std::string, Function>;

/// An extent that the model leaves open, and `shapes` does not pin, becomes a symbol. The inputs in
/// `values` stay in the signature, but the nodes take them for constants. Throws NeedsInputValues
/// if a rank or an axis depends on any other input.
Graph import_model(const Model& model, const PinnedShapes& shapes = {},
                   const PinnedValues& values = {}, const CustomOperators& custom = {});

/// A graph without nodes, whose outputs are what the file declares: it may omit their shapes.
Graph declared_signature(const Model& model, const PinnedShapes& shapes);

/// The built-in operators, and `custom` in place of any of the same name.
OperatorTable operators_with(const CustomOperators& custom);
/// One entry for each operator that the model uses and `table` lacks.
std::vector<std::string> describe_unknown_operators(const Model& model, const OperatorTable& table);
void require_known_opset(const Model& model);

}  // namespace tw::onnx
