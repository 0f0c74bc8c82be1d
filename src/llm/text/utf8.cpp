#include "llm/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <memory>

#include "support/error.h"

namespace tw::llm {

std::string to_utf8(char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto count = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  return {bytes.begin(), bytes.begin() + count};
}

std::u32string decomposed(char32_t character) {
  std::array<utf8proc_int32_t, 8> parts{};
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character), parts.data(),
                                             parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  return {parts.begin(), parts.begin() + count};
}

int combining_class(char32_t character) {
  return utf8proc_get_property(static_cast<utf8proc_int32_t>(character))->combining_class;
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
