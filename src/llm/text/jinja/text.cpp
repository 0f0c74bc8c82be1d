#include "llm/text/jinja/text.h"

#include <utf8proc.h>

#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm::jinja {
namespace {

char32_t character_at(std::string_view text, size_t at) {
  utf8proc_int32_t character = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
                   static_cast<utf8proc_ssize_t>(text.size() - at), &character);
  return static_cast<char32_t>(character);
}

utf8proc_category_t category_of(char32_t character) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(character));
}

std::string mapped(utf8proc_int32_t (*mapping)(utf8proc_int32_t), char32_t character) {
  return to_utf8(static_cast<char32_t>(mapping(static_cast<utf8proc_int32_t>(character))));
}

void require_room(size_t bytes) {
  if (bytes > kMaxTextBytes) fail("a text grows beyond {} MiB", kMaxTextBytes >> 20);
}

std::vector<TracedText> split_at_spaces(const TracedText& text, int64_t most) {
  std::vector<TracedText> words;
  const std::string_view view = text.view();
  const auto skip = [&](size_t at, bool spaces) {
    while (at < view.size() && is_space(character_at(view, at)) == spaces)
      at += character_length(view[at]);
    return at;
  };
  for (size_t at = skip(0, true); at < view.size(); at = skip(at, true)) {
    const size_t end = std::ssize(words) == most ? view.size() : skip(at, false);
    words.push_back(text.part(std::exchange(at, end), end));
    require_items(words.size());
  }
  return words;
}

TracedText backwards(const TracedText& text) {
  const std::vector<size_t> starts = text.boundaries();
  TracedText turned;
  for (size_t at = starts.size() - 1; at > 0; --at) turned += text.part(starts[at - 1], starts[at]);
  return turned;
}

}  // namespace

TracedText& TracedText::append(std::string_view bytes, bool is_supplied) {
  require_room(size() + bytes.size());
  bytes_ += bytes;
  origins_.append(bytes.size(), static_cast<char>(is_supplied));
  return *this;
}

TracedText& TracedText::operator+=(const TracedText& more) {
  require_room(size() + more.size());
  bytes_ += more.bytes_;
  origins_ += more.origins_;
  return *this;
}

TracedText TracedText::part(size_t begin, size_t end) const {
  TracedText result;
  result.bytes_ = bytes_.substr(begin, end - begin);
  result.origins_ = origins_.substr(begin, end - begin);
  return result;
}

std::vector<size_t> TracedText::boundaries() const {
  std::vector<size_t> starts;
  for (size_t at = 0; at < size(); at += character_length(bytes_[at])) starts.push_back(at);
  starts.push_back(size());
  return starts;
}

TracedText TracedText::respelled(const std::function<std::string(char32_t)>& spell) const {
  TracedText result;
  for (size_t at = 0; at < size(); at += character_length(bytes_[at]))
    result.append(spell(character_at(bytes_, at)), is_supplied(at));
  return result;
}

bool is_space(char32_t character) {
  const utf8proc_category_t category = category_of(character);
  return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= 0x1F) ||
         character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_printable(char32_t character) {
  const utf8proc_category_t category = category_of(character);
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

bool is_cased(char32_t character) {
  const utf8proc_category_t category = category_of(character);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

bool is_letter(char32_t character) {
  const utf8proc_category_t category = category_of(character);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t character) { return category_of(character) == UTF8PROC_CATEGORY_ND; }

bool consists_of(const TracedText& text, const std::function<bool(char32_t)>& test) {
  const std::string_view view = text.view();
  for (size_t at = 0; at < view.size(); at += character_length(view[at])) {
    if (!test(character_at(view, at))) return false;
  }
  return !view.empty();
}

TracedText strip(const TracedText& text, Ends ends, std::optional<std::string_view> characters) {
  const std::string_view view = text.view();
  const std::vector<size_t> starts = text.boundaries();
  const auto is_dropped = [&](size_t at) {
    const std::string_view own = view.substr(starts[at], starts[at + 1] - starts[at]);
    return characters ? characters->find(own) != std::string_view::npos
                      : is_space(character_at(own, 0));
  };
  size_t first = 0;
  size_t last = starts.size() - 1;
  while (ends != Ends::Right && first < last && is_dropped(first)) ++first;
  while (ends != Ends::Left && first < last && is_dropped(last - 1)) --last;
  return text.part(starts[first], starts[last]);
}

size_t find_in(std::string_view text, std::string_view wanted, size_t from) {
  if (wanted.empty()) return from;
  // Unlike string_view::find, this takes linear time.
  const void* found = memmem(text.data() + from, text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos
                          : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

std::vector<TracedText> split(const TracedText& text, std::optional<std::string_view> separator,
                              int64_t most, bool from_right) {
  if (from_right) {
    const TracedText turned = backwards(TracedText(separator.value_or("")));
    std::vector<TracedText> parts =
        split(backwards(text), separator ? std::optional(turned.view()) : std::nullopt, most);
    std::ranges::reverse(parts);
    return map(parts, backwards);
  }
  if (!separator) return split_at_spaces(text, most);
  if (separator->empty()) fail("cannot split at an empty separator");
  std::vector<TracedText> parts;
  size_t at = 0;
  while (std::ssize(parts) != most) {
    const size_t end = find_in(text.view(), *separator, at);
    if (end == std::string_view::npos) break;
    parts.push_back(text.part(std::exchange(at, end + separator->size()), end));
    require_items(parts.size());
  }
  parts.push_back(text.part(at));
  return parts;
}

std::vector<TracedText> split_lines(const TracedText& text, bool keeps_ends) {
  constexpr std::u32string_view kBreaks = U"\n\v\f\r\x1C\x1D\x1E\x85\u2028\u2029";
  const std::string_view view = text.view();
  std::vector<TracedText> lines;
  size_t start = 0;
  for (size_t at = 0, next = 0; at < view.size(); at = next) {
    next = at + (view.substr(at).starts_with("\r\n") ? 2 : character_length(view[at]));
    if (kBreaks.find(character_at(view, at)) == std::u32string_view::npos) continue;
    lines.push_back(text.part(std::exchange(start, next), keeps_ends ? next : at));
    require_items(lines.size());
  }
  if (start < view.size()) lines.push_back(text.part(start));
  return lines;
}

TracedText join(const std::vector<TracedText>& parts, const TracedText& separator) {
  TracedText whole;
  for (const TracedText& part : parts) (&part == parts.data() ? whole : whole += separator) += part;
  return whole;
}

TracedText replace(const TracedText& text, const TracedText& old, const TracedText& fresh,
                   int64_t most) {
  if (old.size() == 0) fail("replacing an empty string is not supported");
  return join(split(text, old.view(), most), fresh);
}

TracedText capitalize_after(const TracedText& text,
                            const std::function<bool(char32_t)>& ends_word) {
  bool starts_word = true;
  return text.respelled([&](char32_t character) {
    const bool is_first = std::exchange(starts_word, ends_word(character));
    return mapped(is_first ? utf8proc_totitle : utf8proc_tolower, character);
  });
}

TracedText to_upper(const TracedText& text) {
  return text.respelled([](char32_t character) {
    return character == U'ß' ? "SS" : mapped(utf8proc_toupper, character);
  });
}

TracedText to_lower(const TracedText& text) {
  return text.respelled([](char32_t character) { return mapped(utf8proc_tolower, character); });
}

TracedText escape_html(const TracedText& text) {
  static const std::map<char32_t, std::string> entities = {
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&#34;"}, {'\'', "&#39;"}};
  return text.respelled([](char32_t character) {
    return entities.contains(character) ? entities.at(character) : to_utf8(character);
  });
}

void require_items(size_t count) {
  if (count > kMaxItems) fail("a list grows beyond {} items", kMaxItems);
}

}  // namespace tw::llm::jinja
