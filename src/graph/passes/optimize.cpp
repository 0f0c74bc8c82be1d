#include "graph/passes/passes.h"

namespace tw {

Graph optimize(Graph graph) {
  graph = map_bodies(remove_dead_nodes(std::move(graph)), optimize);
  graph = remove_dead_nodes(fold_scales(std::move(graph)));
  graph = choose_layouts(std::move(graph));
  return fuse_nodes(std::move(graph));
}

}  // namespace tw
