#pragma once

// Which loops pass values from one iteration to another.

#include "arith/analyzer.h"

namespace tw {

/// Of a chain of nested loops, those on which two accesses to one element of `buffer` always agree.
/// Such a loop carries no dependence through the buffer. `outer` is what is known around the chain.
std::vector<Var> loops_without_dependence(const Buffer& buffer, const std::vector<For>& chain,
                                          const Analyzer& outer);

/// Whether no two iterations of the loop use the same element of `buffer`.
bool is_independent(const Buffer& buffer, const For& loop, const Analyzer& outer);

}  // namespace tw
