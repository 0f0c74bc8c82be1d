#pragma once

// Where a temporary asks to live. Any other scope is ordinary memory.

#include "ir/expr.h"

namespace tw {

/// In the registers of one thread.
inline bool is_local(const Buffer& buffer) { return buffer->scope == "local"; }

/// A register tile, or many that wait in memory between their turns. Both consist of whole vectors.
inline bool holds_tiles(const Buffer& buffer) {
  return is_local(buffer) || buffer->scope == "tiles";
}

/// On a GPU's chip, an element takes a whole register unless its array is packed. Such an array
/// also starts at a multiple of 16 bytes.
inline constexpr const char* kPackedShared = "shared.packed";
inline constexpr const char* kPackedLocal = "local.packed";
inline bool is_packed(const Buffer& buffer) {
  return buffer->scope == kPackedShared || buffer->scope == kPackedLocal;
}

/// On a GPU, in the memory that the threads of one block have in common.
inline bool is_shared(const Buffer& buffer) {
  return buffer->scope == "shared" || buffer->scope == "shared.dyn" ||
         buffer->scope == kPackedShared;
}

}  // namespace tw
