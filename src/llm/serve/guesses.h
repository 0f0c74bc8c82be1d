#pragma once

// Speculative decoding. A call takes guesses at a text's next tokens along with its last one. The
// results after a guess count only if the sampler then picks that very token, so a guess can save
// time but never changes the text.

#include <functional>

#include "llm/text/tokenizer.h"

namespace tw::llm {

/// A text, and the most tokens to guess after it.
struct GuessRequest {
  const Tokens* text = nullptr;
  int64_t most = 0;
};
using Guesser = std::function<std::vector<Tokens>(const std::vector<GuessRequest>&)>;

/// What followed where the end of the text stood before. A longer match gives a longer guess.
Tokens guess_from_repeats(const GuessRequest& request);

/// How well a text has been guessed. After a failure it pauses, and longer after each further one.
class GuessRecord {
 public:
  /// Call it once for each step.
  bool is_due();
  void note(int64_t guessed, int64_t accepted);

 private:
  int64_t pause_ = 0;
  int64_t steps_to_wait_ = 0;
};

}  // namespace tw::llm
