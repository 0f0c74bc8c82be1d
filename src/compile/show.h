#pragma once

#include "compile/pipeline.h"

namespace tw {

/// The names that `show` takes, in the order of the pipeline.
const std::vector<std::string>& stage_names();

/// The graph as text, after the compiler has taken it as far as `stage`. By default that is the
/// graph after the passes, or for a GPU the source.
std::string show_stage(Graph graph, const Target& target, BuildOptions options,
                       std::string_view stage);

}  // namespace tw
