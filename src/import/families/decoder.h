#pragma once

// A GGUF model as a graph that takes the next tokens of any number of texts, a row each.

#include "graph/graph.h"
#include "import/families/settings.h"

namespace tw::families {

/// The graph's first inputs, which are vectors of int64. It trusts their values. The numbers of
/// rows and of scored rows must come from `padded_rows`.
enum DecoderInput : std::uint8_t {
  Tokens,
  /// A PageTable.
  Positions,
  Starts,
  Pages,
  /// The AttentionTasks.
  Singles,
  Tiles,
  FirstParts,
  PartStrides,
  /// The rows to give logits for.
  Scored,
  /// The rest are updated in place. They start as zeros, and their first axis counts pages.
  FirstState,
};

/// The normalised state of each row, and the logits of each scored one.
enum DecoderOutput : std::uint8_t { Hidden, Logits };

Graph import_decoder(const gguf::File& file, const Settings& settings);

}  // namespace tw::families
