#pragma once

// A GGUF model as a graph that takes the next tokens of a text.

#include "import/gguf/layers.h"

namespace tw::gguf {

/// A call takes one token, or whole groups of them. Register tiles of every height up to six but
/// five divide a group, so no kernel has a tail.
inline constexpr int64_t kTokenGroup = 12;
inline constexpr int64_t kMaxTokensPerCall = 16 * kTokenGroup;
static_assert(kMaxTokensPerCall + kMaxConvolutionTaps <= kRingPositions);

/// The graph's first inputs. It trusts their values.
enum DecoderInput : std::uint8_t {
  /// int32, of shape (kMaxTokensPerCall).
  Tokens,
  /// These are int64 scalars: the position of the first token; the number of groups, or 0 for one
  /// token; and one more than the index of the token to give logits for, or 0 for none.
  Position,
  Groups,
  Scored,
  /// The rest are updated in place. They start as zeros, and an open extent counts the pages of the
  /// key-value cache.
  FirstState,
};

/// The normalised state of each token, and the logits.
enum DecoderOutput : std::uint8_t { Hidden, Logits };

Graph import_decoder(const File& file, const Settings& settings);

}  // namespace tw::gguf
