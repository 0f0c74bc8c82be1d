#pragma once

// Small codes packed into words. A group of codes is one number in their radix, and the bits of the
// groups follow each other, lowest first.

#include "graph/builder.h"

namespace tw {

struct BitPacking {
  /// An unsigned type.
  DType word;
  /// How many values a code has: from 2 to 256.
  int64_t radix = 2;
  /// How many codes make one number, which must fit in 63 bits.
  int64_t group = 1;
};

/// From uint8 codes along `axis` to words, and back to `count` codes.
Buffer pack_codes(GraphBuilder& graph, const Buffer& codes, size_t axis, const BitPacking& packing);
Buffer unpack_codes(GraphBuilder& graph, const Buffer& words, size_t axis,
                    const BitPacking& packing, const Expr& count);

}  // namespace tw
