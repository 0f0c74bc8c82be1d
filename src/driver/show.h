#pragma once

#include "graph/graph.h"
#include "target/target.h"

namespace tw {

/// The names that `show` takes, in the order of the pipeline.
const std::vector<std::string>& stage_names();

/// The graph as text, after the compiler has taken it as far as `stage`.
std::string show(const Graph& graph, const Target& target, std::string_view stage);

}  // namespace tw
