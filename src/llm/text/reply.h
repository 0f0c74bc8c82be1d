#pragma once

#include "llm/text/chances.h"
#include "llm/text/tool_calls.h"

namespace tw::llm {

enum class FinishReason : std::uint8_t { Unfinished, Stop, Length, ToolCalls };
/// As OpenAI's interface has it, and empty while it is unfinished.
std::string_view finish_name(FinishReason reason);

struct TokenUsage {
  int64_t prompt_tokens = 0;
  /// Without the token that ends the text.
  int64_t completion_tokens = 0;
  /// Those of the prompt whose state was there already.
  int64_t cached_tokens = 0;
};

/// What a model has written, or a piece of that. Each string is of whole characters.
struct Reply {
  /// All of it; but with tools or a constraint, the answer alone.
  std::string text;
  std::string answer;
  std::string thoughts;
  std::vector<ToolCall> calls;
  std::vector<ScoredToken> scores;
  /// These two are as they stand after the piece.
  FinishReason finish = FinishReason::Unfinished;
  TokenUsage usage;

  bool has_news() const;
  Reply& operator+=(const Reply& piece);
};

}  // namespace tw::llm
