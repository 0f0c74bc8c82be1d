#pragma once

#include "ir/stmt.h"

namespace tw {

struct SplitFunction {
  /// Fills the temporaries that depend on constants alone. They are parameters of both functions.
  std::optional<Function> setup;
  Function main;
};

/// Moves each top-level nest that reads only constants into a function of its own.
SplitFunction split_constant_work(const Function& func, std::vector<Buffer> constants);

}  // namespace tw
