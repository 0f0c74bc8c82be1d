#pragma once

#include "ir/stmt.h"
#include "plan/plan.h"

namespace tw {

/// Fails if a user's function is sure to read or write outside an array. Returns checks of its
/// sizes, for the accesses that do so only in some calls.
std::vector<Check> index_checks(const Function& func);

}  // namespace tw
