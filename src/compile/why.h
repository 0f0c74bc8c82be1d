#pragma once

// Why a model runs as fast as it does: what the rules did to each kernel, and what came of it.

#include "compile/module.h"

namespace tw {

/// For each kernel of the run plan: its nodes, the log of the rules, and the size of its code.
std::string explain(const Module& module);

/// A message for each kernel whose heavy work is done one element at a time.
std::vector<std::string> find_cliffs(const Module& module);

}  // namespace tw
