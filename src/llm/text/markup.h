#pragma once

// How the families of models mark their thoughts, their calls of tools and the end of a turn.

#include <string>
#include <vector>

namespace tw::llm {

struct ThoughtMarks {
  std::string opener;
  std::string closer;
};
const std::vector<ThoughtMarks>& thought_marks();

/// gpt-oss writes a reply as several messages, each with a header that names its channel.
namespace channels {
inline constexpr const char* kHeaderEnd = "<|message|>";
inline constexpr const char* kMessageEnd = "<|end|>";
inline constexpr const char* kThoughts = "<|channel|>analysis<|message|>";
inline constexpr const char* kNextMessage = "<|end|><|start|>assistant";
inline constexpr const char* kAnswer = "<|channel|>final<|message|>";
inline constexpr std::string_view kRecipient = "to=functions.";
}  // namespace channels

struct CallFormat {
  /// A template or a vocabulary that has this belongs to the family.
  std::string sign;
  /// Without an opener, the reply is a call if it starts as one.
  std::string opener;
  /// Without a closer, the next opener or the end of the reply ends it.
  std::string closer;
  /// Between those, a grammar has these three around the name and the arguments in JSON.
  std::string before_name;
  std::string before_arguments;
  std::string after_arguments;
};
/// The more particular come first.
const std::vector<CallFormat>& call_formats();

/// Whether the token of this name is one of those marks, and so must show in a reply.
bool is_reply_mark(std::string_view name);

/// The names of the tokens at which llama.cpp stops, whatever the file calls its end.
const std::vector<std::string>& end_token_names();

}  // namespace tw::llm
