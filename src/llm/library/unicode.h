#pragma once

// The two steps of a tokeniser that need Unicode's tables. Each text is valid UTF-8.

#include "llm/library/list.h"
#include "llm/library/tables.h"

namespace tw::library {

/// Returns where a match of at least one character ends that starts at `start`, or else `start`.
size_t match_pattern(const LanguageTables& tables, TablePart<PatternStep> pattern,
                     std::string_view text, size_t start);

/// Brings a text into NFC. False if memory runs out.
bool compose(const LanguageTables& tables, std::string_view text, GrowingList<char>& result);

}  // namespace tw::library
