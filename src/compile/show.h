#pragma once

#include "graph/graph.h"
#include "target/target.h"

namespace tw {

/// The names that `show` takes, in the order of the pipeline.
const std::vector<std::string>& stage_names();

/// The graph as text, after the compiler has taken it as far as `stage`. By default that
/// is the graph itself, or for a GPU the source.
std::string show(const Graph& graph, const Target& target, std::string_view stage);

/// Its code in a GPU's language, or for this CPU as "llvm" or "asm".
std::string emit(const Graph& graph, const std::string& language);

}  // namespace tw
