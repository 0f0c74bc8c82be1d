// Regular expressions and GBNF, which share their classes, their escapes and their counts.

#include <map>

#include "llm/text/grammar/grammar.h"
#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm {
namespace {

constexpr size_t kMaxNotationBytes = 256 << 10;
constexpr int kMaxOpenGroups = 100;
constexpr int64_t kMaxCount = 1'000'000;

class NotationReader {
 public:
  explicit NotationReader(std::string_view text) {
    if (text.size() > kMaxNotationBytes) fail("it is longer than {} KiB", kMaxNotationBytes >> 10);
    if (!is_utf8(text)) fail("it is not valid UTF-8");
    text_ = to_characters(text);
  }

 protected:
  /// Stands for the end.
  static constexpr char32_t kNone = kLastCharacter + 1;

  [[noreturn]] void reject(std::string_view cause) const { fail("at character {}: {}", at, cause); }
  char32_t peek(size_t ahead = 0) const {
    return at + ahead < text_.size() ? text_[at + ahead] : kNone;
  }
  bool sees_any(std::u32string_view set) const {
    return set.find(peek()) != std::u32string_view::npos;
  }

  char32_t take() {
    if (peek() == kNone) reject("it ends too soon");
    return text_[at++];
  }

  bool accept(std::u32string_view wanted) {
    if (!std::u32string_view(text_).substr(at).starts_with(wanted)) return false;
    at += wanted.size();
    return true;
  }

  /// After the opening bracket.
  template <class Rule>
  Pattern group(const Rule& inside) {
    if (++open_groups_ > kMaxOpenGroups) reject("its groups nest too deep");
    Pattern pattern = inside();
    --open_groups_;
    if (!accept(U")")) reject("a group has no end");
    return pattern;
  }

  /// After the backslash.
  CharacterSet escape() {
    constexpr std::u32string_view kLetters = U"nrtfv0";
    static const std::map<char32_t, CharacterSet> classes = {{'d', CharacterSet(U"09")},
                                                             {'w', CharacterSet(U"09AZ__az")},
                                                             {'s', CharacterSet(U"\t\r  ")}};
    const char32_t letter = take();
    if (classes.contains(letter)) return classes.at(letter);
    // Engines disagree on which other characters are digits, letters or spaces, so none is let in.
    if (letter == 'D' || letter == 'W' || letter == 'S')
      return CharacterSet(U"\t\r ~") - classes.at(letter - 'A' + 'a');
    if (const size_t place = kLetters.find(letter); place != std::u32string_view::npos)
      return single(U"\n\r\t\f\v"[place]);
    if (letter == 'x' || letter == 'u' || letter == 'U')
      return single(code_point(letter == 'x' ? 2 : letter == 'u' ? 4 : 8));
    if (CharacterSet(U"09AZaz").has(letter)) reject("this escape is not supported");
    return single(letter);
  }

  /// After the opening bracket.
  Pattern character_class() {
    const bool is_negated = accept(U"^");
    const auto member = [&] { return accept(U"\\") ? escape() : single(take()); };
    std::u32string ends;
    while (!accept(U"]")) {
      const CharacterSet first = member();
      for (const CharacterSet::Range& range : first.ranges()) ends += {range.first, range.last};
      const bool is_single = first.ranges().size() == 1 && ends.back() == first.ranges()[0].first;
      if (is_single && peek(1) != ']' && accept(U"-")) ends.back() = member().ranges()[0].first;
    }
    return one_of(is_negated ? ~CharacterSet(ends) : CharacterSet(ends));
  }

  /// Null if no count follows.
  Pattern counted(const Pattern& part) {
    if (accept(U"*")) return repeated(part, 0);
    if (accept(U"+")) return repeated(part, 1);
    if (accept(U"?")) return maybe(part);
    if (!accept(U"{")) return nullptr;
    const std::optional<int64_t> least = count();
    const std::optional<int64_t> most = accept(U",") ? count() : least;
    if (!accept(U"}") || (!least && !most) || (most && most < least))
      reject("a count must be as in {2}, {2,} or {2,5}");
    return repeated(part, least.value_or(0), most);
  }

  size_t at = 0;

 private:
  std::optional<int64_t> count() {
    std::optional<int64_t> number;
    while (accept(U" ") || (peek() >= '0' && peek() <= '9')) {
      if (peek() >= '0' && peek() <= '9') number = number.value_or(0) * 10 + (take() - '0');
      if (number > kMaxCount) reject("a count is too large");
    }
    return number;
  }

  char32_t code_point(int digits) {
    uint64_t code = 0;
    for (; digits > 0; --digits) {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(take());
      if (digit == std::u32string_view::npos) reject("an escape needs more hexadecimal digits");
      code = code * 16 + (digit < 16 ? digit : digit - 6);
    }
    if (code > kLastCharacter) reject("an escape is no character");
    return static_cast<char32_t>(code);
  }

  std::u32string text_;
  int open_groups_ = 0;
};

class RegexReader : NotationReader {
 public:
  using NotationReader::NotationReader;

  /// `margin` stands at each end that has no anchor.
  Pattern whole(const Pattern& margin) {
    std::vector<Pattern> choices;
    do {
      const Pattern before = accept(U"^") ? in_turn({}) : margin;
      const Pattern middle = sequence();
      choices.push_back(in_turn({before, middle, accept(U"$") ? in_turn({}) : margin}));
    } while (accept(U"|"));
    if (peek() != kNone) reject(peek() == ')' ? "a group has no start" : "'$' must come last");
    return any_of(std::move(choices));
  }

 private:
  Pattern choice() {
    std::vector<Pattern> choices = {sequence()};
    while (accept(U"|")) choices.push_back(sequence());
    if (peek() == '$') reject("'$' inside a group is not supported");
    return any_of(std::move(choices));
  }

  Pattern sequence() {
    std::vector<Pattern> parts;
    while (peek() != kNone && !sees_any(U"|)$")) {
      parts.push_back(atom());
      if (const Pattern many = counted(parts.back())) {
        parts.back() = many;
        // A lazy count matches the same texts.
        accept(U"?");
      }
    }
    return in_turn(std::move(parts));
  }

  Pattern atom() {
    if (sees_any(U"*+?{")) reject("a count has nothing to repeat");
    if (peek() == '^') reject("'^' must come first, outside any group");
    if (accept(U"[")) return character_class();
    if (accept(U".")) return one_of(~CharacterSet(U"\n\n\r\r\u2028\u2029"));
    if (!accept(U"(")) return one_of(accept(U"\\") ? escape() : single(take()));
    if (peek(2) != '=' && peek(2) != '!' && (accept(U"?<") || accept(U"?P<"))) {
      while (take() != '>') continue;
    } else if (!accept(U"?:") && peek() == '?') {
      reject("flags and looking around are not supported");
    }
    return group([&] { return choice(); });
  }
};

class GbnfReader : NotationReader {
 public:
  GbnfReader(Grammar& grammar, std::string_view text) : NotationReader(text), grammar_(grammar) {}

  Pattern root() {
    const size_t first = position_of("root");
    for (skip_blanks(); peek() != kNone;) {
      const std::string own = name();
      if (own.empty() || !accept(U"::=")) reject("a rule must be as in 'name ::= ...'");
      const size_t position = position_of(own);
      if (grammar_.rules[position]) reject(fmt::format("the rule '{}' is defined twice", own));
      const Pattern body = choice();
      grammar_.rules[position] = body;
    }
    for (const auto& [own, position] : positions_) {
      if (!grammar_.rules[position]) fail("the rule '{}' is not defined", own);
    }
    return by_rule(first);
  }

 private:
  void skip_blanks() {
    for (bool is_comment = false; peek() != kNone; ++at) {
      is_comment = peek() == '#' || (is_comment && peek() != '\n');
      if (!is_comment && !sees_any(U" \t\r\n")) return;
    }
  }

  std::string name() {
    static const CharacterSet letters(U"--09AZ__az");
    std::string word;
    while (letters.has(peek())) word += static_cast<char>(take());
    skip_blanks();
    return word;
  }

  size_t position_of(const std::string& rule) {
    const auto [entry, is_new] = positions_.try_emplace(rule, grammar_.rules.size());
    if (is_new) grammar_.rules.emplace_back();
    return entry->second;
  }

  bool sees_next_rule() {
    const size_t start = at;
    const bool does = !name().empty() && accept(U"::=");
    at = start;
    return does;
  }

  Pattern choice() {
    std::vector<Pattern> choices = {sequence()};
    while (accept(U"|")) choices.push_back(sequence());
    return any_of(std::move(choices));
  }

  Pattern sequence() {
    std::vector<Pattern> parts;
    for (skip_blanks(); peek() != kNone && !sees_any(U"|)") && !sees_next_rule(); skip_blanks()) {
      if (const Pattern many = parts.empty() ? nullptr : counted(parts.back())) {
        parts.back() = many;
      } else {
        parts.push_back(atom());
      }
    }
    return in_turn(std::move(parts));
  }

  Pattern atom() {
    if (accept(U"[")) return character_class();
    if (accept(U".")) return one_of(~CharacterSet());
    if (accept(U"(")) return group([&] { return choice(); });
    if (accept(U"\"")) {
      std::vector<Pattern> letters;
      while (!accept(U"\"")) letters.push_back(one_of(accept(U"\\") ? escape() : single(take())));
      return in_turn(std::move(letters));
    }
    const std::string rule = name();
    if (rule.empty())
      reject(sees_any(U"<!") ? "tokens are not supported"
                             : "expected a string, a class, a group or a rule");
    return by_rule(position_of(rule));
  }

  Grammar& grammar_;
  std::map<std::string, size_t> positions_;
};

}  // namespace

Pattern parse_regex(std::string_view text) { return RegexReader(text).whole(in_turn({})); }

Pattern parse_regex_to_search(std::string_view text) {
  return RegexReader(text).whole(repeated(one_of(~CharacterSet()), 0));
}

Pattern add_gbnf(Grammar& grammar, std::string_view text) {
  return GbnfReader(grammar, text).root();
}

}  // namespace tw::llm
