#pragma once

// Exported libraries have this folder too. So it throws nothing, and calls nothing outside libc.

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>
#include <utility>

namespace tw::llm {

/// SentencePiece writes a space so.
inline constexpr std::string_view kSpaceMark = "\u2581";
/// What some special tokens swallow.
inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

/// The bytes of the character that starts with this one.
inline size_t character_length(char first) {
  return static_cast<size_t>(std::clamp(std::countl_one(static_cast<unsigned char>(first)), 1, 4));
}

/// Checks UTF-8 one byte at a time.
class Utf8State {
 public:
  /// False, with no change, if the byte cannot come next.
  bool take(unsigned char byte) {
    if (missing_ > 0 ? byte < lowest_ || byte > highest_
                     : byte >= 0x80 && (byte < 0xC2 || byte > 0xF4))
      return false;
    missing_ = missing_ > 0 ? missing_ - 1
                            : static_cast<int>(character_length(static_cast<char>(byte))) - 1;
    // The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
    lowest_ = byte == 0xE0 ? 0xA0 : byte == 0xF0 ? 0x90 : 0x80;
    highest_ = byte == 0xED ? 0x9F : byte == 0xF4 ? 0x8F : 0xBF;
    return true;
  }
  /// How many bytes the current character lacks.
  int missing() const { return missing_; }

 private:
  int missing_ = 0;
  unsigned char lowest_ = 0;
  unsigned char highest_ = 0;
};

inline bool is_utf8(std::string_view text) {
  Utf8State state;
  return std::ranges::all_of(
             text, [&](char byte) { return state.take(static_cast<unsigned char>(byte)); }) &&
         state.missing() == 0;
}

/// Turns any bytes into whole characters, which it appends to a `text`. U+FFFD stands for what is
/// not one.
class Utf8Stream {
 public:
  /// Holds back a character that is not finished.
  template <class Text>
  void push(std::string_view bytes, Text& text) {
    for (const char byte : bytes) {
      bool fits = state_.take(static_cast<unsigned char>(byte));
      if (!fits && count_ > 0) {
        finish(text);
        fits = state_.take(static_cast<unsigned char>(byte));
      }
      held_[count_++] = byte;
      if (!fits) finish(text);
      if (state_.missing() == 0)
        text.append(std::string_view(held_.data(), std::exchange(count_, 0)));
    }
  }

  template <class Text>
  void finish(Text& text) {
    state_ = {};
    if (std::exchange(count_, 0) > 0) text.append(std::string_view("\uFFFD"));
  }

 private:
  Utf8State state_;
  std::array<char, 4> held_{};
  size_t count_ = 0;
};

}  // namespace tw::llm
