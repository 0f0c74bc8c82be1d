#include "llm/text/reply.h"

namespace tw::llm {

std::string_view finish_name(FinishReason reason) {
  constexpr std::array kNames = {"", "stop", "length", "tool_calls"};
  return kNames[static_cast<size_t>(reason)];
}

bool Reply::has_news() const {
  return !text.empty() || !answer.empty() || !thoughts.empty() || !calls.empty() ||
         !scores.empty() || finish != FinishReason::Unfinished;
}

Reply& Reply::operator+=(const Reply& piece) {
  text += piece.text;
  answer += piece.answer;
  thoughts += piece.thoughts;
  calls = concat(std::move(calls), piece.calls);
  scores = concat(std::move(scores), piece.scores);
  finish = piece.finish;
  usage = piece.usage;
  return *this;
}

}  // namespace tw::llm
