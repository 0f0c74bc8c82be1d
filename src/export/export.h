#pragma once

#include "engine/recipe.h"

namespace tw {

struct ExportOptions {
  /// By default, the recipe's own.
  std::vector<std::string> targets;
  /// What the files and functions are called after. By default, the model's file or the kernel.
  std::string name;
};

/// Writes a folder with a library, its header, its weights and an example.
void write_export(const Recipe& recipe, const std::string& folder, const ExportOptions& options);

}  // namespace tw
