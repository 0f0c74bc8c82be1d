#pragma once

#include <functional>

#include "execute/model.h"
#include "import/gguf/settings.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// A text so far, and the model's state after it. It serves one thread at a time.
class Session {
 public:
  using Observer = std::function<void(std::span<const float>)>;

  /// `decoder` is what `gguf::import_decoder` gives, compiled.
  Session(std::shared_ptr<const Model> decoder, gguf::Settings settings);

  const Tokens& tokens() const { return tokens_; }
  /// How many more the context holds.
  int64_t room() const { return settings_.context - std::ssize(tokens_); }

  /// Adds tokens to the text, and returns the logits of the one to come next. If it is interrupted,
  /// `tokens()` says how far it got.
  Tensor feed(const Tokens& tokens);
  /// The same for a whole text. What it has in common with the start of the last is not computed
  /// again.
  Tensor resume(const Tokens& text);
  /// Starts again with `text`, and shows each token's final state to `observe`.
  void read(const Tokens& text, const Observer& observe);

  /// If not null, gets the start of each kernel.
  Trace* trace = nullptr;

 private:
  void check_text(const Tokens& tokens, int64_t earlier) const;
  void rewind(int64_t length);
  void make_room(int64_t positions);
  Tensor run(std::span<const Token> tokens, const Observer& observe = {});

  std::shared_ptr<const Model> decoder_;
  gguf::Settings settings_;
  Tokens tokens_;
  /// One past the furthest position that the state has been written for, padding included.
  int64_t written_ = 0;
  int64_t pages_ = 0;
  std::vector<Tensor> states_;
};

}  // namespace tw::llm
