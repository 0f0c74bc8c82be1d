#pragma once

#include "execute/idle_list.h"
#include "llm/generation.h"
#include "llm/gguf_source.h"
#include "llm/text/chat_format.h"

namespace tw::llm {

/// A compiled GGUF file. Any number of threads may use it at once.
class LanguageModel {
 public:
  LanguageModel(const std::string& path, const Options& options);

  const Compiled& compiled() const { return compiled_; }
  const gguf::Settings& settings() const { return settings_; }
  /// Fails if the file has none.
  const Tokenizer& tokenizer() const;

  Session session() const { return {compiled_.model, settings_}; }
  // These three take up the session that was last used, and so whatever start they share with it.
  Generation generate(const std::string& prompt, const GenerationOptions& options) const;
  Generation chat(const std::vector<ChatMessage>& messages, const GenerationOptions& options) const;
  /// Of unit length: the mean of the tokens' final states, or the one that the file asks for.
  Tensor embed(const std::string& text) const;

 private:
  std::shared_ptr<Session> borrow_session() const;

  gguf::Settings settings_;
  Compiled compiled_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string chat_template_;
  int64_t pooling_ = 0;
  std::shared_ptr<IdleList<Session>> idle_ = std::make_shared<IdleList<Session>>();
};

}  // namespace tw::llm
