#pragma once

// From logits to a token, with the same bits on every CPU.

#include <cstdint>
#include <span>

namespace tw::llm {

/// So many weights are added in float32, and their sums in float64.
inline constexpr size_t kLogitsPerBlock = 64;

/// The first of the highest. It is not finite if one is NaN or infinite, or if all are -inf.
size_t best_logit(std::span<const float> logits);

/// The sum of `exp(logit - highest)`.
double total_weight(std::span<const float> logits, float highest);

/// The three filters see the probabilities in this order, and temperature comes last.
struct DrawingRule {
  double temperature = 1;
  /// Keeps this many tokens, or all if it is zero.
  std::int64_t top_k = 0;
  /// Keeps the fewest tokens whose probabilities add up to this.
  double top_p = 1;
  /// Keeps the tokens that are at least this likely, relative to the likeliest.
  double min_p = 0;
};

/// Memory to work in: an entry for each logit, and for the sums two more than there are blocks.
struct DrawingRoom {
  std::int32_t* tokens = nullptr;
  float* logits = nullptr;
  double* sums = nullptr;
};

/// Never a token whose logit is minus infinity.
size_t draw_token(std::span<const float> logits, float highest, const DrawingRule& rule,
                  std::uint64_t random_bits, const DrawingRoom& room);

inline double penalized(double logit, double repetition_penalty) {
  return logit > 0 ? logit / repetition_penalty : logit * repetition_penalty;
}

}  // namespace tw::llm
