#pragma once

#include "graph/graph.h"
#include "import/onnx/operator.h"

namespace tw::onnx {

using PinnedShapes = std::map<std::string, Dims>;

using PinnedValues = std::map<std::string, Tensor>;

/// By operator name, with "domain::" in front outside the default domain.
using CustomOperators = std::map<std::string, Function>;

/// What one call settles that the file leaves open.
struct Specialization {
  /// These inputs stay in the signature, but the nodes take them for constants.
  PinnedValues values;
  /// In place of what the file declares. An input that has an initializer is a weight unless it is
  /// in here, and then it comes after the other inputs.
  std::map<std::string, DeclaredShape> shapes;
  Verdicts verdicts;
};

/// An extent that the model leaves open, and `shapes` does not pin, becomes a symbol. Throws
/// NeedsInputValues if a rank or an axis depends on the values of an input that is not pinned, or
/// if the rank of an input is unknown.
Graph import_model(const ModelProto& model, const PinnedShapes& shapes = {},
                   const Specialization& special = {}, const CustomOperators& custom = {});

/// Whether exporters write this name for any open extent, so that two of them have no link.
bool is_anonymous(std::string_view extent);

/// The inputs that have no initializer.
std::vector<ValueInfo> required_inputs(const ModelProto& model);
/// Those of them whose rank neither the file nor `shapes` gives.
std::vector<std::string> inputs_of_any_rank(const ModelProto& model, const PinnedShapes& shapes);
/// The inputs that have an initializer, which a call may give in its place.
std::vector<ValueInfo> inputs_with_defaults(const ModelProto& model);

/// A graph without nodes, whose outputs are what the file declares: it may omit their shapes.
/// A value of unknown rank appears as a scalar.
Graph declared_signature(const ModelProto& model, const PinnedShapes& shapes);

/// The built-in operators, and `custom` in place of any of the same name.
OperatorTable operators_with(const CustomOperators& custom);
/// One entry for each operator that the model uses and `table` lacks.
std::vector<std::string> describe_unknown_operators(const ModelProto& model,
                                                    const OperatorTable& table);
void require_known_opset(const ModelProto& model);

}  // namespace tw::onnx
