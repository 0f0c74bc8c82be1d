#include "script/lexer.h"

#include <algorithm>
#include <array>

namespace tw::script {
namespace {

constexpr size_t kMaxIndents = 200;
constexpr size_t kTabStop = 8;
constexpr std::string_view kOpeners = "([{";
constexpr std::string_view kClosers = ")]}";

bool is_digit(char c) { return c >= '0' && c <= '9'; }
char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
bool is_letter(char c) { return (lower(c) >= 'a' && lower(c) <= 'z') || c == '_' || (c & 0x80); }
bool is_quote(char c) { return c == '"' || c == '\''; }

class Lexer {
 public:
  explicit Lexer(std::string_view text) : text_(text) {}

  std::vector<Line> lines() {
    struct Level {
      size_t indent;
      std::vector<Line>* lines;
    };
    std::vector<Line> top;
    std::vector<Level> levels;
    while (at_ < text_.size()) {
      const size_t indent = indentation();
      Line line{logical_line(), {}};
      if (line.tokens.size() == 1) continue;
      const Position start = line.tokens[0].at;
      if (levels.empty()) levels.push_back({indent, &top});
      if (indent > levels.back().indent) {
        Line& header = levels.back().lines->back();
        if (!header.tokens[header.tokens.size() - 2].is(":")) {
          fail_at(start, "unexpected indent; expected ':' at the end of the line before");
        }
        if (levels.size() > kMaxIndents) fail_at(start, "statements are nested too deeply");
        levels.push_back({indent, &header.suite});
      }
      while (levels.size() > 1 && indent < levels.back().indent) levels.pop_back();
      if (indent != levels.back().indent) {
        fail_at(start, "expected the indentation of an enclosing statement");
      }
      levels.back().lines->push_back(std::move(line));
    }
    return top;
  }

 private:
  using enum Lexeme::Kind;

  char peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\n';
  }

  size_t indentation() {
    size_t width = 0;
    for (; peek() == ' ' || peek() == '\t'; ++at_) {
      width += peek() == ' ' ? 1 : kTabStop - width % kTabStop;
    }
    return width;
  }

  std::vector<Lexeme> logical_line() {
    std::vector<Lexeme> tokens;
    Position end = at_;
    while (at_ < text_.size() && (peek() != '\n' || !brackets_.empty())) {
      const char c = peek();
      if (c == '#') {
        while (peek() != '\n') ++at_;
      } else if (c == '\\' && peek(1) == '\n') {
        at_ += 2;
      } else if (c == ' ' || c == '\t' || c == '\f' || c == '\n') {
        ++at_;
      } else {
        tokens.push_back(token());
        end = at_;
      }
    }
    if (!brackets_.empty()) {
      fail_at(brackets_.back(), "this bracket is never closed; expected '{}'", closer());
    }
    ++at_;
    tokens.push_back({End, "", end});
    return tokens;
  }

  char closer() const { return kClosers[kOpeners.find(text_[brackets_.back()])]; }

  Lexeme token() {
    if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) return number();
    if (!is_letter(peek()) && !is_quote(peek())) return symbol();
    const Position start = at_;
    while (is_letter(peek()) || is_digit(peek())) ++at_;
    std::string word(text_.substr(start, at_ - start));
    if (is_quote(peek()) && word.size() <= 2 &&
        word.find_first_not_of("rbufRBUF") == std::string::npos) {
      const bool formats = word.find_first_of("fF") != std::string::npos;
      const bool raw = word.find_first_of("rR") != std::string::npos;
      return {formats ? FormatString : String, quoted(raw), start};
    }
    return {Name, std::move(word), start};
  }

  Lexeme number() {
    const Position start = at_;
    const bool hex = lower(peek(1)) == 'x';
    while (is_digit(peek()) || is_letter(peek()) || peek() == '.') {
      const bool signed_exponent = lower(peek()) == 'e' && (peek(1) == '+' || peek(1) == '-');
      at_ += signed_exponent && !hex ? 2 : 1;
    }
    std::string digits(text_.substr(start, at_ - start));
    std::erase(digits, '_');
    std::ranges::transform(digits, digits.begin(), lower);
    return {Number, std::move(digits), start};
  }

  std::string quoted(bool raw) {
    constexpr std::string_view kEscapes = "ntr\\'\"";
    constexpr std::string_view kMeanings = "\n\t\r\\'\"";
    const Position start = at_;
    const std::string quote(peek(1) == peek() && peek(2) == peek() ? 3 : 1, peek());
    std::string content;
    for (at_ += quote.size();; ++at_) {
      if (at_ >= text_.size() || (peek() == '\n' && quote.size() == 1)) {
        fail_at(start, "this string is never closed; expected {}", quote);
      }
      if (text_.substr(at_).starts_with(quote)) break;
      if (peek() != '\\') {
        content += peek();
        continue;
      }
      ++at_;
      const size_t escape = kEscapes.find(peek());
      if (!raw && escape != std::string_view::npos) {
        content += kMeanings[escape];
      } else if (raw || peek() != '\n') {
        content += {'\\', peek()};
      }
    }
    at_ += quote.size();
    return content;
  }

  Lexeme symbol() {
    static constexpr std::array<std::string_view, 22> kLong = {
        "**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=",
        "==",  "!=",  "->",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^="};
    const Position start = at_;
    const char c = peek();
    for (const std::string_view symbol : kLong) {
      if (!text_.substr(at_).starts_with(symbol)) continue;
      at_ += symbol.size();
      return {Symbol, std::string(symbol), start};
    }
    if (c < ' ' || c > '~') fail_at(start, "expected text, but found the byte {}", int{c});
    if (kOpeners.find(c) != std::string_view::npos) brackets_.push_back(start);
    if (kClosers.find(c) != std::string_view::npos) {
      if (brackets_.empty()) fail_at(start, "'{}' closes no bracket", c);
      if (c != closer()) fail_at(start, "expected '{}', but found '{}'", closer(), c);
      brackets_.pop_back();
    }
    ++at_;
    return {Symbol, std::string(1, c), start};
  }

  std::string_view text_;
  Position at_ = 0;
  std::vector<Position> brackets_;
};

}  // namespace

std::string normalize(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

std::vector<Line> split_lines(std::string_view text) { return Lexer(text).lines(); }

}  // namespace tw::script
