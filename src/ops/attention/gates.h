#pragma once

// The gates of the layers around attention.

#include "ir/formulas.h"

namespace tw {

inline Expr silu(const Expr& x) { return x * sigmoid(x); }

}  // namespace tw
