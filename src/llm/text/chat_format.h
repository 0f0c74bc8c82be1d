#pragma once

#include "llm/text/tokenizer.h"

namespace tw::llm {

struct ChatMessage {
  /// "system", "user" or "assistant".
  std::string role;
  std::string content;
};

/// The family that a file's chat template belongs to, or nothing. The template is not run.
std::string_view chat_family(std::string_view chat_template);

/// The conversation in that family's format, up to where the assistant's next reply starts. No
/// message can pass for a control token.
std::vector<Passage> format_chat(std::vector<ChatMessage> messages, std::string_view chat_template,
                                 const std::string& eos_name);

}  // namespace tw::llm
