#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "llm/text/portable/characters.h"

namespace tw::llm {

std::string to_utf8(char32_t character);
/// In Unicode's NFC. The text must be UTF-8.
std::string composed(std::string_view text);
/// In NFD.
std::u32string decomposed(char32_t character);
int combining_class(char32_t character);
/// Fails unless the text is UTF-8.
std::u32string to_characters(std::string_view text);

/// How many of the text's last bytes could be the start of one of the marks, but are not yet one.
size_t unfinished_mark(std::string_view text, const std::vector<std::string>& marks);

}  // namespace tw::llm
