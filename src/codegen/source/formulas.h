#pragma once

// What the languages lack or leave undefined, in terms of what they all have. In these routines a
// division, a shift or a cast is the language's own, and is reached only where that is defined.

#include "ir/math.h"

namespace tw {

/// The operation on a held type, with the meaning that docs/numerics.md gives it.
Routine formula_for(Op op, DType type);

/// Whether a float32 is NaN, by its bits.
Routine nan_test();

/// Between a float32 and the bits of a bfloat16, in an int32.
Routine to_bfloat_bits();
Routine from_bfloat_bits();

/// From a float to an integer: it saturates, and NaN gives 0.
Routine saturating_cast(DType from, DType to);

}  // namespace tw
