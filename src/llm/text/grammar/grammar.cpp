#include "llm/text/grammar/grammar.h"

#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm {
namespace {

constexpr int kMaxPatternDepth = 500;

Pattern make_pattern(PatternNode node) {
  for (const Pattern& part : node.parts) node.depth = std::max(node.depth, part->depth + 1);
  if (node.depth > kMaxPatternDepth) fail("it nests more than {} deep", kMaxPatternDepth);
  return std::make_shared<const PatternNode>(std::move(node));
}

}  // namespace

CharacterSet::CharacterSet(std::u32string_view ends) {
  for (size_t at = 0; at + 1 < ends.size(); at += 2) {
    if (ends[at] > ends[at + 1]) fail("a range of characters runs backwards");
    ranges_.push_back({ends[at], ends[at + 1]});
  }
  merge();
}

void CharacterSet::merge() {
  std::ranges::sort(ranges_, {}, &Range::first);
  std::vector<Range> apart;
  for (const Range& range : ranges_) {
    if (apart.empty() || range.first > apart.back().last + 1) apart.push_back(range);
    apart.back().last = std::max(apart.back().last, range.last);
  }
  ranges_ = std::move(apart);
}

bool CharacterSet::has(char32_t character) const {
  return std::ranges::any_of(ranges_, [&](const Range& range) {
    return range.first <= character && character <= range.last;
  });
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
  CharacterSet both;
  both.ranges_ = concat(ranges_, other.ranges_);
  both.merge();
  return both;
}

CharacterSet CharacterSet::operator~() const {
  CharacterSet rest;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) rest.ranges_.push_back({next, first - 1});
    next = last + 1;
  }
  if (next <= kLastCharacter) rest.ranges_.push_back({next, kLastCharacter});
  return rest;
}

Pattern one_of(CharacterSet characters) {
  return make_pattern({PatternNode::Kind::Characters, std::move(characters)});
}

Pattern exactly(std::string_view text) {
  return in_turn(
      map(to_characters(text), [](char32_t character) { return one_of(single(character)); }));
}

Pattern in_turn(std::vector<Pattern> parts) {
  return make_pattern({PatternNode::Kind::Sequence, {}, std::move(parts)});
}

Pattern any_of(std::vector<Pattern> parts) {
  return make_pattern({PatternNode::Kind::Choice, {}, std::move(parts)});
}

Pattern repeated(const Pattern& part, int64_t least, std::optional<int64_t> most) {
  if (most && *most < least) return any_of({});
  return make_pattern({PatternNode::Kind::Repeat, {}, {part}, least, most});
}

Pattern by_rule(size_t position) {
  return make_pattern({.kind = PatternNode::Kind::Rule, .number = static_cast<int64_t>(position)});
}

Pattern Grammar::add(Pattern body) {
  rules.push_back(std::move(body));
  return by_rule(rules.size() - 1);
}

// A rule for each number of the mark's characters that the text so far ends with.
Pattern Grammar::text_without(std::string_view mark) {
  const std::u32string letters = to_characters(mark);
  const size_t first = rules.size();
  for (size_t matched = 0; matched < letters.size(); ++matched) {
    std::vector<Pattern> ways = {in_turn({})};
    const auto go = [&](const CharacterSet& next, size_t then_matched) {
      if (then_matched < letters.size())
        ways.push_back(in_turn({one_of(next), by_rule(first + then_matched)}));
    };
    go(single(letters[matched]), matched + 1);
    go(single(letters[0]) - single(letters[matched]), 1);
    go(~(single(letters[0]) | single(letters[matched])), 0);
    add(any_of(std::move(ways)));
  }
  return by_rule(first);
}

}  // namespace tw::llm
