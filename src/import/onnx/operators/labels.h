#pragma once

// What the operators of ai.onnx.ml share.

#include "import/onnx/operator.h"

namespace tw::onnx {

/// A vector of numbers, or of the codes of strings.
struct Labels {
  Tensor tensor;
  bool are_strings = false;

  Buffer constant(GraphBuilder& graph) const { return graph.constant("labels", tensor); }
};

/// From the first of these attributes that is there and not empty. Its name gives its type.
Labels labels_of(NodeView& node, const std::vector<std::string>& attributes);

/// The first input as (rows, features). A vector is one row.
Buffer as_rows(NodeView& node);

/// The elements of a tensor attribute.
std::vector<double> numbers_in(NodeView& node, const std::string& attribute);

}  // namespace tw::onnx
