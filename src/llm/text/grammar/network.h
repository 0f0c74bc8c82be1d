#pragma once

// A grammar as a network of nodes, whose edges read a byte, read nothing, or call a rule.

#include "llm/text/grammar/grammar.h"

namespace tw::llm {

struct Network {
  static constexpr int32_t kEndless = INT32_MAX / 2;
  /// The node at which every rule ends.
  static constexpr int32_t kReturn = 0;

  struct Edge {
    enum class Kind : std::uint8_t { Bytes, Empty, Call };
    Kind kind = Kind::Empty;
    int32_t to = 0;
    /// The rule's first node.
    int32_t callee = 0;
    unsigned char first = 0;
    unsigned char last = 0;
  };

  struct Node {
    /// Each leads to where the rule can end.
    std::vector<Edge> edges;
    /// The fewest bytes until its rule ends.
    int32_t distance = kEndless;
  };

  std::vector<Node> nodes;
  int32_t start = 0;
};

/// Fails if the grammar is too large, if no text matches it, or if a rule starts with itself.
Network build_network(const Grammar& grammar);

}  // namespace tw::llm
