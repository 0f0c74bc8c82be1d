#pragma once

// The time to compile a kernel follows the size of its code, so that has a budget.

#include "ir/stmt.h"

namespace tw {

/// What unrolling and versioning may grow a kernel to: about half a second of compiling.
inline constexpr int64_t kCodeBudget = 12000;

/// About how many instructions the statement becomes, once its unrolled loops are written out.
int64_t code_size(const Stmt& stmt);

/// Makes plain loops of the unrolled ones, but for those that keep a buffer in registers and those
/// that `is_spared`.
Stmt roll_up_loops(const Stmt& stmt, bool (*is_spared)(const For&) = nullptr);

}  // namespace tw
