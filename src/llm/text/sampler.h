#pragma once

#include <random>
#include <span>

#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The three filters see the model's own probabilities, in this order. Temperature comes last.
struct Sampling {
  /// Zero takes the likeliest token.
  double temperature = 0;
  /// Keeps this many tokens, or all if it is zero.
  int64_t top_k = 0;
  /// Keeps the fewest tokens whose probabilities add up to this.
  double top_p = 1;
  /// Keeps the tokens that are at least this likely, relative to the likeliest.
  double min_p = 0;
  uint64_t seed = 0;
};

class Sampler {
 public:
  explicit Sampler(const Sampling& settings);

  /// Never a token whose logit is minus infinity.
  Token pick(std::span<const float> logits);

 private:
  struct Candidate {
    float logit = 0;
    std::int32_t token = 0;
  };

  void sort_likeliest(size_t count);
  void keep_nucleus(double highest);

  Sampling settings_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
};

}  // namespace tw::llm
