#pragma once

#include "import/families/decoder.h"
#include "llm/serve/decoder_state.h"
#include "llm/serve/page_tree.h"
#include "llm/serve/prompt.h"

namespace tw::llm {

/// What the decoder gives for one token.
struct RowResult {
  std::span<const float> hidden;
  /// Empty unless the row was scored.
  std::span<float> logits;
};

/// Tokens that continue a text.
struct Piece {
  const HeldPages& held;
  int64_t slot = 0;
  const std::vector<PictureSpan>& pictures;
  std::span<const Token> tokens;
  /// For each token: the slot to save the recurrent state to, or 0.
  std::span<const int64_t> saves;
  /// The last so many get logits.
  int64_t scored = 0;
};

/// One call of the decoder.
class Batch {
 public:
  explicit Batch(const families::Settings& settings);

  /// Returns its first row.
  int64_t add(const Piece& piece);
  /// `logits` is memory for that output, which grows as needed.
  void run(const Model& decoder, const DecoderState& state, std::vector<float>& logits,
           Trace* trace);
  RowResult result(int64_t row) const;

 private:
  void place_among_pictures(families::DecoderRow& row, const std::vector<PictureSpan>& pictures);

  const families::Settings& settings_;
  families::DecoderCall<std::vector<int64_t>> call_;
  std::vector<float> features_;
  std::array<Tensor, 2> outputs_;
};

}  // namespace tw::llm
