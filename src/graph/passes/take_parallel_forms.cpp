#include "graph/passes/passes.h"

namespace tw {

Graph take_parallel_forms(Graph graph) {
  // The CPU does the work on constants.
  const std::vector<bool> runs_once = find_constant_nodes(graph);
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    Node& node = graph.nodes[at];
    if (!node.parallel_form || runs_once[at]) continue;
    node = Node::make(node.origins, node.parallel_form);
    node.is_scheduled = true;
  }
  return graph;
}

}  // namespace tw
