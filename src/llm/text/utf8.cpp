#include "llm/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <utility>

#include "support/error.h"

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

std::string to_utf8(char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto count = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  return {bytes.begin(), bytes.begin() + count};
}

std::string composed(std::string_view text) {
  utf8proc_uint8_t* result = nullptr;
  const auto size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                   &result, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, decltype(&std::free)> owner(result, std::free);
  if (size < 0) fail("the text cannot be normalised: {}", utf8proc_errmsg(size));
  return {reinterpret_cast<const char*>(result), static_cast<size_t>(size)};
}

std::u32string to_characters(std::string_view text) {
  std::u32string characters;
  for (utf8proc_int32_t character = 0; !text.empty();
       characters += static_cast<char32_t>(character)) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const utf8proc_ssize_t count = utf8proc_iterate(bytes, std::ssize(text), &character);
    if (count < 0) fail("the text is not valid UTF-8");
    text.remove_prefix(count);
  }
  return characters;
}

size_t unfinished_mark(std::string_view text, const std::vector<std::string>& marks) {
  size_t longest = 0;
  for (const std::string_view mark : marks) {
    for (size_t length = longest + 1; length < mark.size() && length <= text.size(); ++length) {
      if (text.ends_with(mark.substr(0, length))) longest = length;
    }
  }
  return longest;
}

}  // namespace tw::llm
