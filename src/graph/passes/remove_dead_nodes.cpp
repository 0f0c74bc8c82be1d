#include <ranges>

#include "graph/passes/passes.h"

namespace tw {

Graph remove_dead_nodes(Graph graph) {
  graph = map_bodies(std::move(graph), remove_dead_nodes);
  std::set<Buffer> needed(graph.outputs.begin(), graph.outputs.end());
  const auto is_needed = [&](const Buffer& value) { return needed.contains(value); };
  std::vector<Node> live;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (node.body() != nullptr && std::ranges::none_of(node.outputs, is_needed)) continue;
    needed.insert(node.inputs.begin(), node.inputs.end());
    live.push_back(std::move(node));
  }
  std::ranges::reverse(live);
  graph.nodes = std::move(live);
  std::erase_if(graph.constants, [&](const auto& entry) { return !is_needed(entry.first); });
  return graph;
}

}  // namespace tw
