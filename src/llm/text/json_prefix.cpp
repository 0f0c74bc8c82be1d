#include "llm/text/json_prefix.h"

#include <algorithm>

namespace tw::llm {
namespace {

constexpr int kMaxDepth = 64;
/// A model that may not say what it wants would otherwise write spaces for ever.
constexpr int kMaxSpaces = 32;

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

}  // namespace

bool JsonPrefix::take(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char c) { return take_byte(c); });
}

bool JsonPrefix::take_byte(char c) {
  using enum State;
  if (state_ <= AfterValue) return take_structure(c);
  if (state_ < Literal) return take_in_string(c);
  if (state_ > Literal) return take_in_number(c);
  if (!literal_left_.starts_with(c)) return false;
  literal_left_.remove_prefix(1);
  return go(literal_left_.empty() ? AfterValue : Literal);
}

bool JsonPrefix::take_structure(char c) {
  using enum State;
  if (state_ == AfterValue && depth_ == 0) return false;
  spaces_ = is_one_of(c, " \t\n\r") ? spaces_ + 1 : 0;
  if (spaces_ > 0) return spaces_ <= kMaxSpaces;
  switch (state_) {
    case Start: return is_one_of(c, "{[") && take_value(c);
    case Value: return take_value(c);
    case FirstValue: return c == ']' ? close(c) : take_value(c);
    case Colon: return c == ':' && go(Value);
    case AfterValue: return c == ',' ? go(is_in_object() ? Key : Value) : close(c);
    default: is_key_ = true; return c == '"' ? go(String) : state_ == FirstKey && close(c);
  }
}

bool JsonPrefix::close(char c) {
  if (c != (is_in_object() ? '}' : ']')) return false;
  objects_ >>= 1;
  --depth_;
  return go(State::AfterValue);
}

bool JsonPrefix::take_value(char c) {
  using enum State;
  if (is_one_of(c, "{[")) {
    objects_ = objects_ << 1 | (c == '{' ? 1 : 0);
    return ++depth_ <= kMaxDepth && go(c == '{' ? FirstKey : FirstValue);
  }
  for (const std::string_view word : {"true", "false", "null"}) {
    literal_left_ = word.substr(1);
    if (word[0] == c) return go(Literal);
  }
  is_key_ = false;
  if (c == '"') return go(String);
  return go(Minus) && (c == '-' || take_in_number(c));
}

bool JsonPrefix::take_in_string(char c) {
  using enum State;
  if (state_ == Escape) {
    hex_digits_left_ = 4;
    return c == 'u' ? go(Hex) : is_one_of(c, "\"\\/bfnrt") && go(String);
  }
  if (state_ == Hex)
    return is_one_of(c, "0123456789abcdefABCDEF") && go(--hex_digits_left_ > 0 ? Hex : String);
  const auto byte = static_cast<unsigned char>(c);
  if (byte < ' ' || !character_.take(byte)) return false;
  if (c == '"') return go(is_key_ ? Colon : AfterValue);
  return go(c == '\\' ? Escape : String);
}

bool JsonPrefix::take_in_number(char c) {
  using enum State;
  if (c >= '0' && c <= '9') {
    if (state_ == Minus) return go(c == '0' ? Zero : Integer);
    if (state_ >= Exponent) return go(ExponentDigits);
    return state_ != Zero && go(state_ == Integer ? Integer : Fraction);
  }
  if (state_ == Exponent) return is_one_of(c, "+-") && go(ExponentSign);
  if (state_ == Minus || state_ == Point || state_ == ExponentSign) return false;
  if (c == '.') return state_ < Point && go(Point);
  if (is_one_of(c, "eE")) return state_ < Exponent && go(Exponent);
  return go(AfterValue) && take_structure(c);
}

int JsonPrefix::bytes_to_finish() const {
  using enum State;
  // The closing quote, and after a key a colon and a digit.
  const int after_string = depth_ + (is_key_ ? 3 : 1);
  switch (state_) {
    case Start: return 2;
    case Key: return depth_ + 4;
    case Colon: return depth_ + 2;
    case String: return after_string + character_.missing();
    case Escape: return after_string + 1;
    case Hex: return after_string + hex_digits_left_;
    case Literal: return depth_ + static_cast<int>(literal_left_.size());
    case Value:
    case Minus:
    case Point:
    case Exponent:
    case ExponentSign: return depth_ + 1;
    default: return depth_;
  }
}

}  // namespace tw::llm
