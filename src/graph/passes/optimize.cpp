#include "graph/passes/passes.h"

namespace tw {
namespace {

Graph rewrite_graph(Graph graph, const Target& target, const GraphOptions& options,
                    const ExactSums& exact) {
  graph = map_bodies(std::move(graph), [&](Graph body) {
    return rewrite_graph(std::move(body), target, options, exact);
  });
  // On a GPU its transforms are launches and passes over memory, which cost more than they save.
  if (options.winograd && target.gpu == nullptr)
    graph = apply_winograd(std::move(graph), target, exact);
  graph = target.gpu != nullptr ? fuse_attention(take_parallel_forms(std::move(graph)), *target.gpu)
                                : note_small_weights(std::move(graph), target);
  graph = keep_weights_narrow(std::move(graph), target);
  graph = fuse_nodes(choose_layouts(std::move(graph)));
  return target.gpu == nullptr ? lift_literals(std::move(graph)) : graph;
}

}  // namespace

Graph optimize(Graph graph, const Target& target, const GraphOptions& options) {
  graph = remove_dead_nodes(std::move(graph));
  if (target.gpu == nullptr) graph = run_in_integers(std::move(graph));
  const ExactSums exact(graph);
  return settle_outputs(rewrite_graph(std::move(graph), target, options, exact), target);
}

}  // namespace tw
