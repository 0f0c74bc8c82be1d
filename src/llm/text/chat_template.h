#pragma once

#include "llm/text/jinja/syntax.h"
#include "llm/text/json.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// What a template is run on, in the form of OpenAI's and transformers' interfaces.
struct Chat {
  Json messages = Json::array();
  /// A list, or null.
  Json tools;
  /// For the template. Two are for us: "continue_final_message" leaves the last message open, and
  /// "now" is the date and time that `strftime_now` tells, in ISO 8601.
  Json variables = Json::object();
  /// "auto", "none", "required" or a tool's name.
  std::string tool_choice = "auto";
  bool allows_several_calls = true;
  /// The content of a file for each part of the type "image" in the messages, in order.
  std::vector<std::string> pictures = {};

  bool continues() const;
};

/// Of a message that has so many pictures, and then a text.
Json content_of(size_t pictures, const std::string& text);

class ChatTemplate {
 public:
  /// `tokens` has the names of special tokens, by variables such as "bos_token".
  ChatTemplate(std::string_view source, std::map<std::string, std::string> tokens);

  /// Up to where the assistant's next reply starts. What the chat supplies has no control tokens.
  std::vector<Passage> render(const Chat& chat) const;
  /// Whether a variable of this name could make a difference.
  bool reads(const std::string& variable) const;

 private:
  bool shows(const Json& content) const;

  jinja::Syntax body_;
  std::map<std::string, std::string> tokens_;
  /// Some templates for pictures drop a message that is a string, and not a list of parts.
  bool needs_parts_ = false;
};

}  // namespace tw::llm
