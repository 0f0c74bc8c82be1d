#pragma once

// What a lowered kernel will do in a typical call, read from its code and not from what the rules
// meant to happen.

#include "ir/stmt.h"

namespace tw {

/// The instructions that run in order to write one buffer.
struct Effort {
  double on_vectors = 0;
  /// On single elements, which includes each lane of a gather or a scatter at computed indices.
  double on_scalars = 0;
};

/// For each buffer that is written. Open sizes have their guesses, and each loop is taken to be in
/// the middle of its range.
std::map<Buffer, Effort> audit(const Function& lowered);

}  // namespace tw
