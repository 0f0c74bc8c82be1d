#pragma once

// A tokeniser's regular expression, for a library that has no PCRE2. Only the structure is read
// here. What each letter, escape or class matches is asked of PCRE2, for every character.

#include <functional>
#include <string>
#include <vector>

#include "llm/library/tables.h"

namespace tw::llm {

inline constexpr char32_t kCharacterEnd = 0x110000;
inline bool is_surrogate(char32_t character) { return character >= 0xD800 && character < 0xE000; }

/// `store` puts the edges of a set among the tables. PCRE2 must have accepted the pattern.
std::vector<library::PatternStep> compile_pattern(
    std::string_view pattern,
    const std::function<library::TablePart<char32_t>(const std::u32string&)>& store);

}  // namespace tw::llm
