#pragma once

#include <cstdint>

#include "llm/text/utf8.h"

namespace tw::llm {

/// The start of a JSON object or array, read one byte at a time. It is cheap to copy.
class JsonPrefix {
 public:
  /// False if no JSON text goes on so. The state is then of no more use.
  bool take(std::string_view bytes);
  /// The fewest bytes that finish the text.
  int bytes_to_finish() const;

 private:
  // clang-format off
  enum class State : std::uint8_t {
    Start, Value, FirstValue, Key, FirstKey, Colon, AfterValue,
    String, Escape, Hex, Literal,
    Minus, Zero, Integer, Point, Fraction, Exponent, ExponentSign, ExponentDigits,
  };
  // clang-format on

  bool take_byte(char c);
  bool take_structure(char c);
  bool take_value(char c);
  bool take_in_string(char c);
  bool take_in_number(char c);
  bool close(char c);
  bool go(State next) {
    state_ = next;
    return true;
  }
  bool is_in_object() const { return (objects_ & 1) != 0; }

  State state_ = State::Start;
  /// A bit for each open bracket, the innermost lowest: 1 for an object and 0 for an array.
  std::uint64_t objects_ = 0;
  int depth_ = 0;
  int spaces_ = 0;
  bool is_key_ = false;
  int hex_digits_left_ = 0;
  std::string_view literal_left_;
  Utf8State character_;
};

}  // namespace tw::llm
