#include "llm/serve/guesses.h"

#include "llm/serve/prompt.h"

namespace tw::llm {
namespace {

/// A shorter match is mostly chance.
constexpr int64_t kShortestMatch = 4;
constexpr int64_t kLongestMatch = 32;
constexpr int64_t kLongestPause = 16;

}  // namespace

Tokens guess_from_repeats(const GuessRequest& request) {
  const Tokens& text = *request.text;
  const int64_t size = std::ssize(text);
  int64_t longest = 0;
  int64_t source = 0;
  for (int64_t end = size - 1; end > 0 && longest < kLongestMatch; --end) {
    int64_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           text[end - 1 - length] == text[size - 1 - length])
      ++length;
    if (length > longest) std::tie(longest, source) = std::pair(length, end);
  }
  // With the text's own token, these fill whole tiles of rows.
  const int64_t count = longest < kShortestMatch ? 0 : longest < 8 ? 3 : longest < 16 ? 7 : 11;
  Tokens guess;
  for (int64_t at = source; at < source + std::min(count, request.most); ++at)
    guess.push_back(at < size ? text[at] : guess[at - size]);
  guess.erase(std::ranges::find_if(guess, [](Token token) { return token >= kFirstPictureToken; }),
              guess.end());
  return guess;
}

bool GuessRecord::is_due() {
  steps_to_wait_ = std::max<int64_t>(steps_to_wait_ - 1, -1);
  return steps_to_wait_ < 0;
}

void GuessRecord::note(int64_t guessed, int64_t accepted) {
  if (guessed == 0) return;
  pause_ = accepted > 0 ? pause_ / 2 : std::min(2 * pause_ + 1, kLongestPause);
  steps_to_wait_ = accepted > 0 ? 0 : pause_;
}

}  // namespace tw::llm
