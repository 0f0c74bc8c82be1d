#pragma once

#include "llm/text/tokenizer.h"

namespace tw::llm {

/// A grid of a picture's cells, which follow each other in a text row by row.
struct PictureSpan {
  int64_t position = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  /// With `Settings::feature_size()` numbers for each cell.
  Tensor features;
};

/// In a text, each cell of a picture has a token of its own from here on, so texts share pages only
/// if they show the same pictures.
inline constexpr Token kFirstPictureToken = Token{1} << 32;

struct Prompt {
  Tokens tokens;
  /// In order.
  std::vector<PictureSpan> pictures = {};
  /// They count from 1.
  int64_t adapter = 0;
};

}  // namespace tw::llm
