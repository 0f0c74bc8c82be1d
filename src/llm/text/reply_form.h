#pragma once

// From what a caller asks for to the grammar that the reply must follow, and how to part it.

#include "llm/text/chat_template.h"
#include "llm/text/grammar/grammar.h"
#include "llm/text/reply_parser.h"

namespace tw::llm {

/// One at most may be set.
struct AnswerFormat {
  /// A JSON object or array, which is closed before the tokens run out.
  bool json = false;
  std::optional<Json> schema;
  /// In GBNF.
  std::optional<std::string> grammar;
  std::optional<std::string> regex;

  bool is_set() const { return json || schema || grammar || regex; }
};

struct ReplyForm {
  ReplyShape shape;
  std::optional<Grammar> grammar;
  /// Whether it starts without the space that SentencePiece puts before a first word.
  bool is_new_turn = false;
};

/// That of the family to which a template, or else the vocabulary, belongs.
const CallFormat& call_format_of(std::string_view source, const Tokenizer& tokenizer);

ReplyForm form_of_completion(const AnswerFormat& format);
/// `prompt` is what the template `source` made of the chat.
ReplyForm form_of_reply(const AnswerFormat& format, const Chat& chat,
                        const std::vector<Passage>& prompt, std::string_view source,
                        const Tokenizer& tokenizer);

}  // namespace tw::llm
