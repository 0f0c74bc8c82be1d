#include "graph/passes/passes.h"

namespace tw {

Graph optimize(Graph graph) {
  graph = remove_dead_nodes(std::move(graph));
  graph = remove_dead_nodes(fold_scales(std::move(graph)));
  graph = choose_layouts(std::move(graph));
  return fuse_nodes(std::move(graph));
}

}  // namespace tw
