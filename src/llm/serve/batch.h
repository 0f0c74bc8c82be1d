#pragma once

#include "execute/paged_state.h"
#include "import/families/decoder.h"
#include "llm/serve/page_tree.h"
#include "ops/attention/paged_attention.h"
#include "ops/quantized/projection.h"

namespace tw::llm {

/// What the decoder gives for one token.
struct RowResult {
  std::span<const float> hidden;
  /// Empty unless the row was scored.
  std::span<float> logits;
};

/// One call of the decoder.
class Batch {
 public:
  Batch();

  /// Adds tokens that continue a text, and returns the first one's row. The last `scored` of them
  /// get logits.
  int64_t add(const HeldPages& held, std::span<const Token> tokens, int64_t scored);
  int64_t rows() const { return std::ssize(inputs_[families::Tokens]); }
  int64_t scored_rows() const { return std::ssize(inputs_[families::Scored]); }

  /// `logits` is memory for that output, which grows as needed.
  void run(const Model& decoder, const families::Settings& settings, const PagedState& state,
           std::vector<float>& logits, Trace* trace);
  RowResult result(int64_t row) const;

 private:
  void add_row(Token token, int64_t position, int64_t first_page);

  std::array<std::vector<int64_t>, families::FirstState> inputs_;
  std::vector<RowRun> runs_;
  std::array<Tensor, 2> outputs_;
};

}  // namespace tw::llm
