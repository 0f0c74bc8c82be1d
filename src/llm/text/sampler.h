#pragma once

#include <map>
#include <random>
#include <span>

#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The penalties and the bias change the logits. The three filters then see their probabilities, in
/// this order. Temperature comes last.
struct Sampling {
  /// Zero takes the likeliest token.
  double temperature = 0;
  /// Keeps this many tokens, or all if it is zero.
  int64_t top_k = 0;
  /// Keeps the fewest tokens whose probabilities add up to this.
  double top_p = 1;
  /// Keeps the tokens that are at least this likely, relative to the likeliest.
  double min_p = 0;
  /// Without one, the system gives a new one each time.
  std::optional<uint64_t> seed = 0;
  /// Divides the positive logits, and multiplies the negative ones, of the tokens in the text.
  double repetition_penalty = 1;
  /// Taken off the logit of a token that has been written: once, and for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::map<Token, double> logit_bias;
};

class Sampler {
 public:
  Sampler(const Sampling& settings, const Tokens& prompt, int64_t vocabulary);

  /// Applies the penalties and the bias.
  void adjust(std::span<float> logits) const;
  /// Never a token whose logit is minus infinity.
  Token pick(std::span<const float> logits);
  void note_written(Token token) { ++times_written_[token]; }

 private:
  Sampling settings_;
  std::mt19937_64 random_;
  /// A DrawingRoom.
  std::vector<std::int32_t> kept_tokens_;
  std::vector<float> kept_logits_;
  std::vector<double> sums_;
  /// It has the prompt's tokens too, if the repetition penalty needs them.
  std::map<Token, int64_t> times_written_;
};

}  // namespace tw::llm
