#include "graph/passes/integers/passes.h"
#include "graph/passes/passes.h"

namespace tw {

Graph run_in_integers(Graph graph) {
  graph = map_bodies(std::move(graph), run_in_integers);
  const auto is_code = [](const Buffer& value) {
    return value->type.is_integer() && value->type.bits <= 16;
  };
  const auto has_codes = [&](const Node& node) {
    return std::ranges::any_of(concat(node.inputs, node.outputs), is_code);
  };
  if (std::ranges::none_of(graph.nodes, has_codes)) return graph;
  return merge_scales(multiply_codes(tabulate_chains(hoist_quantizers(std::move(graph)))));
}

}  // namespace tw
