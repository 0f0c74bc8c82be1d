#pragma once

#include "engine/recipe.h"

namespace tw {

/// The files of an export for CPUs of one architecture. `kernel` is null for a model.
std::vector<FileContent> library_files(const Graph& graph, const std::vector<Target>& targets,
                                       const std::string& name, const KernelSource* kernel);

}  // namespace tw
