#pragma once

// The probabilities that logits stand for, with the same bits on every CPU.

#include <span>

#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The first token with the highest logit. Fails if one is NaN or infinite, or if all are -inf.
Token likeliest(std::span<const float> logits);

/// `exp(logit - highest)`, and the sum of that.
float weight_of(float logit, float highest);
double total_weight(std::span<const float> logits, float highest);

/// Lays the weights `exp((logit - highest) / temperature)` end to end, and returns the index of the
/// one that lies at `share` of their sum, which is from 0 up to 1.
size_t locate_weight(std::span<const float> logits, float highest, double temperature,
                     double share);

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
