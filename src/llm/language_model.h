#pragma once

#include "execute/idle_list.h"
#include "llm/generation.h"
#include "llm/text/chat_format.h"

namespace tw::llm {

struct LoadOptions {
  std::string target = "cpu";
  std::optional<int64_t> threads;
  /// By default, the one that the model was trained for. Memory is taken only as it fills.
  std::optional<int64_t> context;
};

/// A compiled GGUF file. Any number of threads may use it at once.
class LanguageModel {
 public:
  LanguageModel(const std::string& path, const LoadOptions& options);

  const gguf::Settings& settings() const { return settings_; }
  const Model& decoder() const { return *decoder_; }
  /// Fails if the file has none.
  const Tokenizer& tokenizer() const;

  Session session() const { return {decoder_, settings_}; }
  // These three take up the session that was last used, and so whatever start they share with it.
  Generation generate(const std::string& prompt, const GenerationOptions& options) const;
  Generation chat(const std::vector<ChatMessage>& messages, const GenerationOptions& options) const;
  /// Of unit length: the mean of the tokens' final states, or the one that the file asks for.
  Tensor embed(const std::string& text) const;

 private:
  std::shared_ptr<Session> borrow_session() const;

  gguf::Settings settings_;
  std::shared_ptr<const Model> decoder_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string chat_template_;
  int64_t pooling_ = 0;
  std::shared_ptr<IdleList<Session>> idle_ = std::make_shared<IdleList<Session>>();
};

/// The graph after the passes: one node per kernel.
Graph build_graph(const gguf::File& file, const gguf::Settings& settings);

/// What the file holds, in a few lines. Fails where loading it would, but compiles nothing.
std::string describe(const std::string& path, const LoadOptions& options);

}  // namespace tw::llm
