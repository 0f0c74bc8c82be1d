#pragma once

// Python text to a tree of logical lines. It knows no grammar, so any Python gets through it.

#include <cstdint>
#include <vector>

#include "script/source.h"

namespace tw::script {

struct Lexeme {
  enum class Kind : std::uint8_t { Name, Number, String, FormatString, Symbol, End };
  Kind kind = Kind::End;
  /// As written, except that a string is without its quotes and escapes.
  std::string text;
  Position at = 0;

  /// Whether this is that keyword, name or symbol.
  bool is(std::string_view word) const {
    return (kind == Kind::Name || kind == Kind::Symbol) && text == word;
  }
};

struct Line {
  /// At least one, and then an End.
  std::vector<Lexeme> tokens;
  /// The lines indented under this one.
  std::vector<Line> suite;
};

/// Drops a byte order mark, and makes every line end in "\n".
std::string normalize(std::string_view text);
/// Takes normalized text, all of which may be indented.
std::vector<Line> split_lines(std::string_view text);

}  // namespace tw::script
