#pragma once

#include "ir/stmt.h"

namespace tw {

/// Whether the functions are the same program, apart from the names of things.
bool structural_equal(const Function& a, const Function& b);

/// Equal for functions that are structurally equal.
uint64_t structural_hash(const Function& func);

}  // namespace tw
