#pragma once

// The probabilities that logits stand for, with the same bits on every CPU.

#include "llm/text/portable/drawing.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The first token with the highest logit. Fails if one is NaN or infinite, or if all are -inf.
Token likeliest(std::span<const float> logits);

struct TokenChance {
  Token token = 0;
  float logprob = 0;
};

/// A token, and the likeliest that could have stood in its place.
struct ScoredToken : TokenChance {
  std::vector<TokenChance> likeliest;
};
ScoredToken score_token(std::span<const float> logits, Token token, int64_t alternatives);

}  // namespace tw::llm
