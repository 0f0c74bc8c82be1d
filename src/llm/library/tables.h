#pragma once

// What an export tells the code in this folder, which is what a language model adds to its library.
// The tables lie in the weights file. Like the runtime, the code uses no libstdc++ or exceptions.

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace tw::library {

using std::int32_t;
using std::int64_t;

/// Items at an offset from the start of the tables.
template <class T>
struct TablePart {
  int32_t offset = 0;
  int32_t count = 0;
};

struct TokenEntry {
  enum Flag : std::uint8_t { IsControl = 1, EndsText = 2, StripsBefore = 4, StripsAfter = 8 };

  TablePart<char> name;
  TablePart<char> bytes;
  int64_t flags = 0;
  double score = 0;
};

struct MergeEntry {
  /// Both halves, and the length of the first.
  TablePart<char> joined;
  int32_t split = 0;
  int32_t rank = 0;
};

/// An instruction of a matcher that backtracks. Unless it says otherwise, the next one follows.
struct PatternStep {
  enum Kind : std::int32_t {
    /// From `least` to `most` characters of the set, and as many as will do.
    Characters,
    /// The same, but all that there are.
    AllCharacters,
    /// Tries the next step, and then `other`.
    Fork,
    Jump,
    /// The steps from the next must match, or must not. It goes on at `other`, from the same place.
    Ahead,
    NotAhead,
    Matched,
  };

  Kind kind = Matched;
  int32_t other = 0;
  int32_t least = 1;
  int32_t most = 1;
  /// The characters at which the set starts and stops in turn.
  TablePart<char32_t> edges;
};

/// For a character that has parts, or combines.
struct CharacterEntry {
  char32_t character = 0;
  int32_t combining_class = 0;
  TablePart<char32_t> parts;
};

struct LanguageTables {
  template <class T>
  std::span<const T> operator[](TablePart<T> items) const {
    return {reinterpret_cast<const T*>(reinterpret_cast<const char*>(this) + items.offset),
            static_cast<size_t>(items.count)};
  }
  /// A zero byte follows it.
  std::string_view text(TablePart<char> letters) const {
    return {(*this)[letters].data(), static_cast<size_t>(letters.count)};
  }

  int64_t context = 0;
  int64_t vocabulary = 0;
  int64_t feature_size = 0;
  int64_t attention_tile = 0;
  int64_t adapter = 0;
  /// Those of a TwChatFormat.
  std::array<TablePart<char>, 3> chat;

  TablePart<TokenEntry> tokens;
  /// The tokens in the order of their names.
  TablePart<int32_t> by_name;
  /// In the order of their text and then their split. SentencePiece has none.
  TablePart<MergeEntry> merges;
  /// The tokens that are found before all else, by first byte and longest first.
  std::array<TablePart<int32_t>, 256> specials;
  /// For byte-level BPE, how each byte is spelt. Otherwise, the name of the token that stands for
  /// it.
  std::array<TablePart<char>, 256> bytes;
  /// Each pattern cuts further what the one before it left.
  TablePart<TablePart<PatternStep>> patterns;
  /// These two are in order, and empty unless texts are brought into NFC.
  TablePart<CharacterEntry> characters;
  /// Two characters, and the one that they make.
  TablePart<std::array<char32_t, 3>> compositions;

  /// What comes before and after a text, or -1.
  int32_t bos = -1;
  int32_t eos = -1;
  int32_t unknown = -1;
  // As in a Tokenizer.
  int32_t has_letters = 0;
  int32_t takes_whole_words = 0;
  int32_t adds_space = 0;
  int32_t spaces_start_only = 0;
  int32_t keeps_one_space = 0;
};

}  // namespace tw::library
