#pragma once

// What a lowered kernel will do in a typical call, read from its code and not from what the rules
// meant to happen.

#include "ir/stmt.h"

namespace tw {

/// The instructions that run in order to write one buffer.
struct Effort {
  double on_vectors = 0;
  double on_scalars = 0;
  /// One for each lane of a gather or a scatter at computed indices.
  double on_lanes = 0;

  double one_by_one() const { return on_scalars + on_lanes; }
};

/// For each buffer that is written. Open sizes have their guesses, and a few iterations stand for
/// each loop.
std::map<Buffer, Effort> audit(const Function& lowered);

}  // namespace tw
