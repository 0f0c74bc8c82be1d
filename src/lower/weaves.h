#pragma once

#include "ir/stmt.h"

namespace tw {

/// Vector stores with a stride of n, of which n together fill a run of memory, as the colours of
/// pixels do. The back end shuffles their values, and stores the run at once.
using Weave = std::vector<Stmt>;

/// Among consecutive stores. Each weave is in the order of its addresses.
std::vector<Weave> find_weaves(const std::vector<Stmt>& stores);

}  // namespace tw
