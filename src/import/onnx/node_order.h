#pragma once

#include <set>

#include "import/onnx/model.h"

namespace tw::onnx {

/// The node's inputs, and the outer values that its subgraphs read.
std::set<std::string> names_read(const NodeProto& node);

/// Puts each node after those whose outputs it reads, and otherwise keeps their order. ONNX asks
/// for that, but converters append nodes. Fails on a cycle.
void sort_nodes(GraphProto& graph);

}  // namespace tw::onnx
