#pragma once

#include <future>

#include "llm/pictures/picture_reader.h"
#include "llm/serve/embedding.h"
#include "llm/serve/generation.h"
#include "llm/serve/session.h"

namespace tw::llm {

inline constexpr const char* kUsualAdapter = "default";

/// What a language model takes besides the options that it is compiled with.
struct LanguageSettings {
  /// The path of a smaller model with the same tokens, to guess ahead with.
  std::optional<std::string> draft;
  std::optional<int64_t> cache_bytes;
  /// Its adapters come from `lora`.
  CheckpointOptions checkpoint = {};
  /// The paths of adapters, by their names. One whose name is `kUsualAdapter` applies by default.
  std::map<std::string, std::string> lora = {};
  /// A picture is shrunk to take no more, as far as it can be.
  int64_t image_tokens = 2048;
};

/// A compiled checkpoint. Any number of threads may use it at once, and their calls are batched.
class LanguageModel {
 public:
  LanguageModel(const std::string& path, const Options& options,
                const LanguageSettings& settings = {});

  const Compiled& compiled() const { return compiled_; }
  const Scheduler& scheduler() const { return *scheduler_; }
  int64_t context() const { return scheduler_->context(); }
  /// Fails if the file has none.
  const Tokenizer& tokenizer() const { return *lexicon().tokenizer(); }
  /// A text to continue or to embed. One that cannot fit the context is refused unread.
  Tokens encode(const std::string& text) const;

  const std::vector<std::string>& adapter_names() const { return adapter_names_; }

  // A `lora` is as in GenerationOptions.
  Session session(const std::optional<std::string>& lora = {}) const {
    return Session(scheduler_, adapter_named(lora));
  }
  Generation generate(const Tokens& prompt, const GenerationOptions& options) const;
  Generation chat(const Chat& chat, const GenerationOptions& options) const;
  std::string render(const Chat& chat) const;
  /// Some templates drop earlier calls of tools, unless they stand in their message's text.
  Chat with_calls_shown(Chat chat) const;
  /// Whether the chat template could make use of a variable.
  bool reads(const std::string& variable) const;
  /// Of the mean of the tokens' final states, or of the one that the file asks for.
  Ticket<Embedding> start_embedding(const Tokens& tokens,
                                    const std::optional<std::string>& lora = {}) const;
  Tensor embed(const std::string& text) const;

 private:
  const Lexicon& lexicon() const;
  Guesser load_draft(const std::string& path, const Options& options,
                     std::optional<int64_t> cache_bytes) const;
  const std::string& template_source(bool for_tools) const;
  const ChatTemplate& chat_template(bool for_tools) const;
  int64_t adapter_named(const std::optional<std::string>& name) const;
  bool shows_calls() const;
  void refuse_if_too_long(size_t bytes) const;

  Compiled compiled_;
  std::shared_ptr<Scheduler> scheduler_;
  std::shared_ptr<const Lexicon> lexicon_;
  std::string usual_template_;
  std::string template_for_tools_;
  /// Without tools and with. Each is parsed when it is first needed.
  std::array<std::shared_future<ChatTemplate>, 2> templates_;
  std::vector<std::string> adapter_names_;
  std::shared_ptr<const PictureReader> pictures_;
  Pooling pooling_ = Pooling::Mean;
};

}  // namespace tw::llm
