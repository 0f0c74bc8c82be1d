#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tw::llm {

/// Checks UTF-8 one byte at a time.
class Utf8State {
 public:
  /// False, with no change, if the byte cannot come next.
  bool take(unsigned char byte);
  /// How many bytes the current character lacks.
  int missing() const { return missing_; }

 private:
  int missing_ = 0;
  unsigned char lowest_ = 0;
  unsigned char highest_ = 0;
};

/// Turns any bytes into whole characters. U+FFFD stands for what is not one.
class Utf8Stream {
 public:
  /// Holds back a character that is not finished.
  std::string push(std::string_view bytes);
  std::string finish();

 private:
  Utf8State state_;
  std::string held_;
};

bool is_utf8(std::string_view text);
/// The bytes of the character that starts with this one.
size_t character_length(char first);
std::string to_utf8(char32_t character);
/// In Unicode's NFC. The text must be UTF-8.
std::string composed(std::string_view text);
/// Fails unless the text is UTF-8.
std::u32string to_characters(std::string_view text);

/// How many of the text's last bytes could be the start of one of the marks, but are not yet one.
size_t unfinished_mark(std::string_view text, const std::vector<std::string>& marks);

}  // namespace tw::llm
