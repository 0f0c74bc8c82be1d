#pragma once

// A math function is one long chain of steps that each wait for the last, and a processor looks
// only a few such chains ahead. So a run of stores that each call the same function, as an unrolled
// epilogue does, makes those calls together, step by step.

#include "ir/stmt.h"

namespace tw {

/// Groups of calls on vectors. All calls of a group can be made when the first is needed.
std::vector<Exprs> find_lockstep_calls(const std::vector<Stmt>& stores);

}  // namespace tw
