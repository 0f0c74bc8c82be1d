#include "llm/text/utf8.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace tw::llm {

bool Utf8State::take(unsigned char byte) {
  if (missing_ > 0 ? byte < lowest_ || byte > highest_
                   : byte >= 0x80 && (byte < 0xC2 || byte > 0xF4))
    return false;
  missing_ =
      missing_ > 0 ? missing_ - 1 : static_cast<int>(character_length(static_cast<char>(byte))) - 1;
  // The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
  lowest_ = byte == 0xE0 ? 0xA0 : byte == 0xF0 ? 0x90 : 0x80;
  highest_ = byte == 0xED ? 0x9F : byte == 0xF4 ? 0x8F : 0xBF;
  return true;
}

std::string Utf8Stream::push(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    bool fits = state_.take(static_cast<unsigned char>(byte));
    if (!fits && !held_.empty()) {
      text += finish();
      fits = state_.take(static_cast<unsigned char>(byte));
    }
    held_ += byte;
    if (!fits) text += finish();
    if (state_.missing() == 0) text += std::exchange(held_, {});
  }
  return text;
}

std::string Utf8Stream::finish() {
  state_ = {};
  return std::exchange(held_, {}).empty() ? "" : "\uFFFD";
}

bool is_utf8(std::string_view text) {
  Utf8State state;
  return std::ranges::all_of(
             text, [&](char byte) { return state.take(static_cast<unsigned char>(byte)); }) &&
         state.missing() == 0;
}

size_t character_length(char first) {
  return static_cast<size_t>(std::clamp(std::countl_one(static_cast<unsigned char>(first)), 1, 4));
}

}  // namespace tw::llm
