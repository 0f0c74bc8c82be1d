#include "script/source.h"

#include <algorithm>
#include <cstdint>

namespace tw::script {

std::string render(const LocatedError& error, std::string_view text, std::string_view file,
                   int first_line) {
  constexpr size_t kContext = 120;
  const size_t at = std::min(error.position, text.size());
  const std::string_view before = text.substr(0, at);
  const size_t begin = before.rfind('\n') + 1;
  const size_t end = std::min(text.find('\n', at), text.size());
  const auto starts_character = [](char c) { return (c & 0xC0) != 0x80; };

  size_t first = at - std::min(at - begin, kContext);
  size_t last = std::min(end, at + kContext);
  while (first < at && !starts_character(text[first])) ++first;
  while (last < end && !starts_character(text[last])) ++last;
  std::string shown(text.substr(first, last - first));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' && c != '\t'; }, ' ');
  std::string margin;
  for (const char c : before.substr(first)) {
    if (starts_character(c)) margin += c == '\t' ? c : ' ';
  }
  return fmt::format("{}:{}:{}: {}\n  {}\n  {}^", file,
                     std::int64_t{first_line} + std::ranges::count(before, '\n'),
                     1 + std::ranges::count_if(before.substr(begin), starts_character),
                     error.what(), shown, margin);
}

}  // namespace tw::script
