#include "llm/text/jinja/lexer.h"

#include <charconv>

#include "llm/text/utf8.h"
#include "support/error.h"
#include "support/text.h"

namespace tw::llm::jinja {
namespace {

constexpr size_t kMaxSourceBytes = 1 << 20;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kBlanks = " \t\n\v\f";
constexpr std::string_view kDigits = "0123456789";

bool is_among(char byte, std::string_view set) { return set.find(byte) != kNowhere; }
bool is_of_name(char byte) {
  return byte == '_' || is_among(byte, kDigits) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

class Scanner {
  using enum TemplateLexeme::Kind;

 public:
  explicit Scanner(std::string_view source) : rest_(source) {}

  std::vector<TemplateLexeme> run() {
    try {
      while (!rest_.empty()) scan_data_and_tag();
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
    add(End, "the end");
    return std::move(lexemes_);
  }

 private:
  char peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) starts_line_ = taken.back() == '\n';
    return taken;
  }

  bool accept(std::string_view wanted) {
    if (!rest_.starts_with(wanted)) return false;
    take(wanted.size());
    return true;
  }

  void skip_blanks() { take(rest_.find_first_not_of(kBlanks)); }

  void add(TemplateLexeme::Kind kind, std::string_view spelling, Object value = {}) {
    lexemes_.push_back({kind, std::string(spelling), std::move(value), line_});
  }

  /// Takes the next `count` bytes, after which a tag may come, and trims them as that asks.
  void scan_data(size_t count) {
    const bool started_line = starts_line_;
    TracedText data(take(count));
    const size_t last_line = data.view().rfind('\n') + 1;
    const bool is_block = !rest_.empty() && peek(1) != '{' && peek(2) != '+';
    if (peek(2) == '-') {
      data = strip(data, Ends::Right);
    } else if (is_block && (last_line > 0 || started_line) &&
               consists_of(data.part(last_line), is_space)) {
      data = data.part(0, last_line);
    }
    if (data.size() > 0) add(Data, "text", data);
  }

  /// Takes a tag's end, and the white space that goes with it.
  bool accept_close(const std::string& close) {
    if (accept("-" + close)) {
      while (!rest_.empty() &&
             consists_of(TracedText(rest_.substr(0, character_length(peek()))), is_space))
        take(character_length(peek()));
      return true;
    }
    if (close != "}}" && accept("+" + close)) return true;
    if (!accept(close)) return false;
    if (close != "}}") accept("\n");
    return true;
  }

  void scan_data_and_tag() {
    size_t tag = rest_.find('{');
    while (tag != kNowhere && !is_among(peek(tag + 1), "{%#")) tag = rest_.find('{', tag + 1);
    scan_data(tag);
    if (rest_.empty()) return;
    const char kind = take(2)[1];
    if (!accept("-")) accept("+");
    if (kind == '#') {
      while (!accept_close("#}")) {
        if (take(1).empty()) fail("a comment has no end");
      }
    } else if (kind == '%' && is_bare_tag(rest_, "raw")) {
      scan_raw();
    } else {
      scan_code(kind == '{');
    }
  }

  /// Whether the inside of a tag, from its start, is this one word.
  static bool is_bare_tag(std::string_view inside, std::string_view word) {
    const auto skip = [&](std::string_view set) {
      inside.remove_prefix(std::min(inside.find_first_not_of(set), inside.size()));
    };
    skip("-+ \t\n");
    if (!inside.starts_with(word)) return false;
    inside.remove_prefix(word.size());
    skip("-+ \t\n");
    return inside.starts_with("%}");
  }

  void scan_raw() {
    take(rest_.find_first_of("-%"));
    if (!accept("%}")) accept_close("%}");
    size_t end = rest_.find("{%");
    while (end != kNowhere && !is_bare_tag(rest_.substr(end + 2), "endraw"))
      end = rest_.find("{%", end + 1);
    if (end == kNowhere) fail("'raw' has no 'endraw'");
    scan_data(end);
    take(rest_.find("endraw"));
    while (!accept_close("%}")) take(1);
  }

  void scan_code(bool is_output) {
    add(is_output ? OpenOutput : OpenStatement, "a tag");
    int open_brackets = 0;
    for (skip_blanks(); open_brackets > 0 || !accept_close(is_output ? "}}" : "%}");
         skip_blanks()) {
      const char first = peek();
      if (rest_.empty()) fail("a tag has no end");
      if (is_among(first, kDigits)) {
        scan_number();
      } else if (is_of_name(first)) {
        add(Name,
            take(static_cast<size_t>(std::ranges::find_if_not(rest_, is_of_name) - rest_.begin())));
      } else if (first == '"' || first == '\'') {
        scan_string();
      } else {
        open_brackets += is_among(first, "([{") ? 1 : is_among(first, ")]}") ? -1 : 0;
        const bool is_long =
            contains<std::string_view>({"//", "**", "==", "!=", "<=", ">="}, rest_.substr(0, 2));
        add(Sign, take(is_long ? 2 : character_length(first)));
      }
    }
    add(Close, "the tag's end");
  }

  void scan_number() {
    const auto digits_from = [&](size_t at) {
      return std::min(rest_.find_first_not_of("0123456789_", at), rest_.size());
    };
    const size_t whole = digits_from(0);
    size_t end = whole;
    // In `rows.0.1`, the digits are two indices.
    if (lexemes_.back().spelling != ".") {
      if (peek(end) == '.' && is_among(peek(end + 1), kDigits)) end = digits_from(end + 1);
      const size_t exponent = end + (is_among(peek(end + 1), "+-") ? 2 : 1);
      if (is_among(peek(end), "eE") && is_among(peek(exponent), kDigits))
        end = digits_from(exponent);
    }
    const std::string digits = replace_all(take(end), "_", "");
    const auto real = parse_number<double>(digits);
    const auto integer = parse_number<int64_t>(digits);
    if (end > whole ? !real : !integer) fail("the number {} is too large", digits);
    add(Literal, digits, end > whole ? Object(real.value_or(0)) : Object(integer.value_or(0)));
  }

  std::string scan_code_point(size_t count, int base) {
    const std::string_view digits = take(count);
    uint32_t code = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), code, base);
    if (digits.size() < count || end != digits.end() || code > 0x10FFFF || (code >> 11) == 0x1B)
      fail("the escape of '{}' is no character", digits);
    return to_utf8(code);
  }

  /// What follows a backslash.
  std::string scan_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (is_among(peek(), kLetters)) return {kMeanings[kLetters.find(take(1))]};
    if (accept("\n")) return "";
    if (accept("x")) return scan_code_point(2, 16);
    if (accept("u")) return scan_code_point(4, 16);
    if (accept("U")) return scan_code_point(8, 16);
    if (peek() == 'N' || character_length(peek()) > 1) fail("this escape is not supported");
    const size_t octal = std::min<size_t>(rest_.substr(0, 3).find_first_not_of("01234567"), 3);
    return octal > 0 ? scan_code_point(octal, 8) : "\\";
  }

  void scan_string() {
    const std::string_view quote = take(1);
    std::string content;
    while (!accept(quote)) {
      if (rest_.empty()) fail("a string has no end");
      content += accept("\\") ? scan_escape() : std::string(take(1));
    }
    add(Literal, "a string", TracedText(content));
  }

  std::string_view rest_;
  int line_ = 1;
  bool starts_line_ = true;
  std::vector<TemplateLexeme> lexemes_;
};

}  // namespace

std::vector<TemplateLexeme> scan(std::string_view source) {
  if (source.size() > kMaxSourceBytes) fail("it is longer than {} MiB", kMaxSourceBytes >> 20);
  if (!is_utf8(source)) fail("it is not valid UTF-8");
  std::string lines = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (lines.ends_with('\n')) lines.pop_back();
  return Scanner(lines).run();
}

}  // namespace tw::llm::jinja
