#include "graph/passes/passes.h"

namespace tw {

Graph optimize(Graph graph, const GraphOptions& options) {
  const auto optimize_body = [&](Graph body) { return optimize(std::move(body), options); };
  graph = map_bodies(remove_dead_nodes(std::move(graph)), optimize_body);
  graph = remove_dead_nodes(fold_scales(std::move(graph)));
  if (options.winograd) graph = apply_winograd(std::move(graph));
  graph = choose_layouts(std::move(graph));
  return fuse_nodes(std::move(graph));
}

}  // namespace tw
