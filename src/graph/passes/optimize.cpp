#include "graph/passes/passes.h"

namespace tw {
namespace {

Graph rewrite_graph(Graph graph, const GraphOptions& options, const ExactSums& exact) {
  graph = map_bodies(std::move(graph),
                     [&](Graph body) { return rewrite_graph(std::move(body), options, exact); });
  if (options.winograd) graph = apply_winograd(std::move(graph), exact);
  return fuse_nodes(choose_layouts(std::move(graph)));
}

}  // namespace

Graph optimize(Graph graph, const GraphOptions& options) {
  graph = remove_dead_nodes(std::move(graph));
  const ExactSums exact(graph);
  return rewrite_graph(std::move(graph), options, exact);
}

}  // namespace tw
