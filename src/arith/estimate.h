#pragma once

// Values for open sizes. They guide choices that cannot change a result.

#include "ir/expr.h"

namespace tw {

/// A size with every symbol at its guess.
int64_t estimate(const Expr& size);

/// The same for a large call, in which no symbol is small. It tells what may need threads.
int64_t generous_estimate(const Expr& size);

/// The guess for an open extent of an input, from the role that its position gives it.
int64_t guess_extent(DType type, size_t rank, size_t axis);

}  // namespace tw
