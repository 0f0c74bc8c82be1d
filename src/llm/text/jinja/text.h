#pragma once

// Python's strings, in UTF-8, with a note of which bytes a caller supplied. Only the others may
// become control tokens.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "llm/text/utf8.h"
#include "support/algorithm.h"

namespace tw::llm::jinja {

inline constexpr size_t kMaxTextBytes = 32 << 20;
inline constexpr size_t kMaxItems = 1'000'000;
void require_items(size_t count);

class TracedText {
 public:
  TracedText() = default;
  explicit TracedText(std::string_view bytes, bool is_supplied = false) {
    append(bytes, is_supplied);
  }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool is_supplied(size_t byte) const { return origins_[byte] != 0; }

  // These fail past kMaxTextBytes.
  TracedText& append(std::string_view bytes, bool is_supplied = false);
  TracedText& operator+=(const TracedText& more);

  /// Takes positions in bytes.
  TracedText part(size_t begin, size_t end = SIZE_MAX) const;
  /// Where each character starts, and then the size.
  std::vector<size_t> boundaries() const;
  /// Each character becomes what `spell` gives for it, and passes its origin on.
  TracedText respelled(const std::function<std::string(char32_t)>& spell) const;

 private:
  std::string bytes_;
  std::string origins_;
};

bool is_space(char32_t character);
bool is_printable(char32_t character);
/// Whether there is a character, and each passes.
bool consists_of(const TracedText& text, const std::function<bool(char32_t)>& test);

/// The first byte of `wanted` from `from` on, or npos.
size_t find_in(std::string_view text, std::string_view wanted, size_t from = 0);

enum class Ends : std::uint8_t { Left, Right, Both };
/// Drops these characters, or by default white space.
TracedText strip(const TracedText& text, Ends ends,
                 std::optional<std::string_view> characters = {});
/// Without a separator, at runs of white space. A negative `most` sets no limit.
std::vector<TracedText> split(const TracedText& text, std::optional<std::string_view> separator,
                              int64_t most, bool from_right = false);
std::vector<TracedText> split_lines(const TracedText& text, bool keeps_ends);
TracedText join(const std::vector<TracedText>& parts, const TracedText& separator);
TracedText replace(const TracedText& text, const TracedText& old, const TracedText& fresh,
                   int64_t most);

/// Makes capitals of the first character and of those after one that passes, and lowers the rest.
TracedText capitalize_after(const TracedText& text, const std::function<bool(char32_t)>& ends_word);
TracedText to_upper(const TracedText& text);
TracedText to_lower(const TracedText& text);
bool is_cased(char32_t character);
bool is_letter(char32_t character);
bool is_digit(char32_t character);

TracedText escape_html(const TracedText& text);

}  // namespace tw::llm::jinja
