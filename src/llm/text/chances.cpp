#include "llm/text/chances.h"

#include <cmath>

#include "support/error.h"

namespace tw::llm {

Token likeliest(std::span<const float> logits) {
  const size_t best = best_logit(logits);
  if (logits.empty() || logits[best] == -INFINITY)
    fail("the vocabulary has no token that could come next");
  if (!std::isfinite(logits[best]))
    fail("the model gave a logit of {}. Its weights may be damaged", logits[best]);
  return static_cast<Token>(best);
}

ScoredToken score_token(std::span<const float> logits, Token token, int64_t alternatives) {
  const float highest = logits[likeliest(logits)];
  const auto log_total = static_cast<float>(std::log(total_weight(logits, highest)));
  const auto chance_of = [&](Token each) {
    return TokenChance{each, logits[each] - highest - log_total};
  };
  Tokens best;
  for (Token each = 0; alternatives > 0 && each < std::ssize(logits); ++each) {
    if (std::ssize(best) == alternatives) {
      if (logits[each] <= logits[best.back()]) continue;
      best.pop_back();
    }
    best.insert(
        std::ranges::find_if(best, [&](Token other) { return logits[other] < logits[each]; }),
        each);
  }
  return {chance_of(token), map(best, chance_of)};
}

}  // namespace tw::llm
