#pragma once

#include "import/families/settings.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The bytes of llm/library/tables.h. `tokenizer` may be null.
std::string write_tables(const families::Settings& settings, const Tokenizer* tokenizer,
                         std::string_view chat_template);

}  // namespace tw::llm
