#pragma once

// Which loops pass values from one iteration to another.

#include "arith/analyzer.h"

namespace tw {

/// Of a chain of nested loops, those on which a store and any other access to its element always
/// agree. Such a loop carries no dependence through the buffer. `outer` is what is known around the
/// chain.
std::vector<Var> loops_without_dependence(const Buffer& buffer, const std::vector<For>& chain,
                                          const Analyzer& outer);

/// Whether no iteration of the loop uses an element of `buffer` that another one writes.
bool is_independent(const Buffer& buffer, const For& loop, const Analyzer& outer);

/// Whether no two iterations use the same element, even to read it.
bool is_private_to_iterations(const Buffer& buffer, const For& loop, const Analyzer& outer);

}  // namespace tw
