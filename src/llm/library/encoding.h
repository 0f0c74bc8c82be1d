#pragma once

#include "llm/library/list.h"
#include "llm/library/tables.h"
#include "llm/library/tw_mymodel_language.h"
#include "runtime/library/message.h"
#include "runtime/library/model.h"

namespace tw::library {

inline const LanguageTables& tables_of(const tw_mymodel* model) {
  return *reinterpret_cast<const LanguageTables*>(model->mapping + tw_description.tables_offset);
}

inline TwStatus out_of_memory(TwError* error) {
  return (Message(error) << "out of memory").with(TW_OUT_OF_MEMORY);
}

/// Gives the tokens that `Tokenizer::encode` gives, but never two of BOS at the start.
TwStatus encode(const LanguageTables& tables, std::string_view text, int flags,
                GrowingList<int64_t>& tokens, TwError* error);

}  // namespace tw::library
