#pragma once

// A context-free grammar over characters. Schemas, GBNF and regular expressions all become one.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "support/algorithm.h"

namespace tw::llm {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

class CharacterSet {
 public:
  struct Range {
    char32_t first = 0;
    char32_t last = 0;
  };

  CharacterSet() = default;
  /// Each two characters are the ends of a range.
  explicit CharacterSet(std::u32string_view ends);

  /// In order, and apart.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool has(char32_t character) const;
  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet operator~() const;
  CharacterSet operator-(const CharacterSet& other) const { return ~(~*this | other); }

 private:
  void merge();

  std::vector<Range> ranges_;
};

inline CharacterSet single(char32_t character) {
  return CharacterSet(std::u32string(2, character));
}

struct PatternNode;
/// Immutable, and so free to share.
using Pattern = std::shared_ptr<const PatternNode>;

struct PatternNode {
  enum class Kind : std::uint8_t { Characters, Sequence, Choice, Repeat, Rule };
  Kind kind = Kind::Sequence;
  CharacterSet characters;
  std::vector<Pattern> parts;
  /// The fewest repeats, or the rule's position.
  int64_t number = 0;
  std::optional<int64_t> most;
  int depth = 0;
};

Pattern one_of(CharacterSet characters);
Pattern exactly(std::string_view text);
Pattern in_turn(std::vector<Pattern> parts);
/// With no parts, nothing matches.
Pattern any_of(std::vector<Pattern> parts);
Pattern repeated(const Pattern& part, int64_t least, std::optional<int64_t> most = {});
inline Pattern maybe(const Pattern& part) { return repeated(part, 0, 1); }
Pattern by_rule(size_t position);

struct Grammar {
  /// The first is for the whole text.
  std::vector<Pattern> rules = {nullptr};

  /// Adds a rule, and returns a reference to it.
  Pattern add(Pattern body);
  /// Any text in which the mark does not occur. Its first character must be in it only once.
  Pattern text_without(std::string_view mark);
};

/// The whole text must match. The syntax is that of JavaScript, without looking around or back.
Pattern parse_regex(std::string_view text);
/// As JSON Schema has it: a match anywhere will do, unless the expression is anchored.
Pattern parse_regex_to_search(std::string_view text);
/// Adds rules in llama.cpp's notation, and returns the one called `root`.
Pattern add_gbnf(Grammar& grammar, std::string_view text);

}  // namespace tw::llm
