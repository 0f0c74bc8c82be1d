#pragma once

#include "ir/expr.h"

namespace tw {

/// A size with every symbol at a plausible value. It guides choices that cannot change a result.
int64_t estimate(const Expr& size);

}  // namespace tw
