#pragma once

// The bodies of OpenAI's responses.

#include "requests.h"

namespace tw::server {

/// Spells one choice of a response, whole or piece by piece.
class ChoiceWriter {
 public:
  /// `echo` is a prompt to put in front.
  ChoiceWriter(const llm::Tokenizer& tokenizer, int64_t index, const WritingRequest& request,
               llm::Tokens echo = {});

  Json message(const llm::Reply& reply);
  Json delta(const llm::Reply& piece);
  Json completion(const llm::Reply& piece);

 private:
  Json choice(const char* key, Json content, Json logprobs, const llm::Reply& piece) const;
  Json calls_of(const llm::Reply& piece, bool are_numbered);
  Json chat_logprobs(const llm::Reply& piece) const;
  Json completion_logprobs(const llm::Reply& piece);
  std::string_view spelling(llm::Token token) const;

  const llm::Tokenizer* tokenizer_;
  int64_t index_;
  bool has_logprobs_;
  llm::Tokens echo_;
  bool has_begun_ = false;
  int64_t calls_ = 0;
  int64_t characters_ = 0;
};

Json usage_json(const llm::TokenUsage& usage);
Json embedding_json(const Tensor& vector, size_t index, bool in_base64);
Json error_json(int status, std::string_view message, std::string_view code = "");

}  // namespace tw::server
