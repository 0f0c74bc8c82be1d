#pragma once

// What fusion needs to know about each node.

#include "graph/graph.h"

namespace tw {

enum class NodeKind : std::uint8_t {
  /// Anything that is not one stage.
  Opaque,
  /// Reads one element, or is a constant.
  View,
  /// Chooses between such elements by index: a padding or a concatenation.
  Copy,
  Elementwise,
  /// A table of formulas that combines a few neighbouring elements.
  Transform,
  /// A reduction that reads each input element once.
  Reduction,
  // The rest are heavy: each starts a kernel, and takes the element-wise work after it along.
  /// A pooling or a depthwise convolution.
  Window,
  Contraction,
  /// A view that puts a transform's results in their places.
  Assembly,
};

constexpr bool is_heavy(NodeKind kind) { return kind >= NodeKind::Window; }

/// `stages` has each node's `stage()`.
std::vector<NodeKind> classify_nodes(const std::vector<std::optional<Stage>>& stages);

}  // namespace tw
