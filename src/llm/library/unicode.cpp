#include "llm/library/unicode.h"

#include "llm/text/portable/characters.h"

namespace tw::library {
namespace {

constexpr size_t kNoMatch = std::string_view::npos;

char32_t character_at(std::string_view text, size_t at) {
  const size_t length = llm::character_length(text[at]);
  char32_t character = static_cast<unsigned char>(text[at]) & (length == 1 ? 0x7F : 0x7F >> length);
  for (size_t next = 1; next < length; ++next)
    character = character << 6 | (text[at + next] & 0x3F);
  return character;
}

void append_character(char32_t character, GrowingList<char>& text) {
  const int more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | character >> 6 * more));
  for (int left = more - 1; left >= 0; --left)
    text.push_back(static_cast<char>(0x80 | (character >> 6 * left & 0x3F)));
}

/// Its recursion is no deeper than the pattern is long.
struct PatternMatcher {
  /// `least_end` rules out an empty match.
  size_t match(int32_t index, size_t at, size_t least_end) const {
    const PatternStep& step = steps[index];
    switch (step.kind) {
      case PatternStep::Matched: return at >= least_end ? at : kNoMatch;
      case PatternStep::Jump: return match(step.other, at, least_end);
      case PatternStep::Fork: {
        const size_t end = match(index + 1, at, least_end);
        return end != kNoMatch ? end : match(step.other, at, least_end);
      }
      case PatternStep::Ahead:
      case PatternStep::NotAhead:
        return (match(index + 1, at, 0) != kNoMatch) == (step.kind == PatternStep::Ahead)
                   ? match(step.other, at, least_end)
                   : kNoMatch;
      default: return match_characters(index, at, least_end);
    }
  }

  size_t match_characters(int32_t index, size_t at, size_t least_end) const {
    const PatternStep& step = steps[index];
    const std::span<const char32_t> edges = tables[step.edges];
    int32_t count = 0;
    for (; count < step.most && at < text.size(); ++count, at += llm::character_length(text[at])) {
      if ((std::ranges::upper_bound(edges, character_at(text, at)) - edges.begin()) % 2 == 0) break;
    }
    for (; count >= step.least; --count) {
      const size_t end = match(index + 1, at, least_end);
      if (end != kNoMatch || step.kind == PatternStep::AllCharacters || count == 0) return end;
      do --at;
      while ((text[at] & 0xC0) == 0x80);
    }
    return kNoMatch;
  }

  const LanguageTables& tables;
  std::span<const PatternStep> steps;
  std::string_view text;
};

CharacterEntry entry_of(const LanguageTables& tables, char32_t character) {
  const std::span<const CharacterEntry> all = tables[tables.characters];
  const auto found = std::ranges::lower_bound(all, character, {}, &CharacterEntry::character);
  return found != all.end() && found->character == character ? *found : CharacterEntry{character};
}

struct Combining {
  int32_t combining_class;
  size_t place;
  char32_t character;

  friend auto operator<=>(const Combining&, const Combining&) = default;
};

/// Into NFD: the parts of each character, with each run of marks in the order of their classes.
void decompose(const LanguageTables& tables, std::string_view text, GrowingList<Combining>& parts) {
  for (size_t at = 0; at < text.size(); at += llm::character_length(text[at])) {
    const CharacterEntry whole = entry_of(tables, character_at(text, at));
    for (const char32_t part :
         whole.parts.count > 0 ? tables[whole.parts] : std::span(&whole.character, 1))
      parts.push_back({entry_of(tables, part).combining_class, parts.size(), part});
  }
  for (size_t start = 0, end = 0; start < parts.size(); start = ++end) {
    while (end < parts.size() && parts[end].combining_class != 0) ++end;
    std::sort(parts.data() + start, parts.data() + end);
  }
}

}  // namespace

size_t match_pattern(const LanguageTables& tables, TablePart<PatternStep> pattern,
                     std::string_view text, size_t start) {
  const size_t end = PatternMatcher{tables, tables[pattern], text}.match(0, start, start + 1);
  return end == kNoMatch ? start : end;
}

bool compose(const LanguageTables& tables, std::string_view text, GrowingList<char>& result) {
  GrowingList<Combining> parts;
  decompose(tables, text, parts);
  const auto compositions = tables[tables.compositions];
  size_t count = 0;
  size_t starter = kNoMatch;
  for (const Combining part : parts.all()) {
    // A mark of the same class or a higher one that has stayed is in the way.
    if (starter != kNoMatch &&
        (starter == count - 1 || parts[count - 1].combining_class < part.combining_class)) {
      const std::array<char32_t, 3> wanted = {parts[starter].character, part.character, 0};
      const auto found = std::ranges::lower_bound(compositions, wanted);
      if (found != compositions.end() && (*found)[0] == wanted[0] && (*found)[1] == wanted[1]) {
        parts[starter].character = (*found)[2];
        continue;
      }
    }
    if (part.combining_class == 0) starter = count;
    parts[count++] = part;
  }
  for (const Combining& part : parts.all().first(count)) append_character(part.character, result);
  return !parts.has_failed() && !result.has_failed();
}

}  // namespace tw::library
