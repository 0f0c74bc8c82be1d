#pragma once

// From logits to a reply, one token at a time.

#include <deque>

#include "llm/text/grammar/constraint.h"
#include "llm/text/reply_form.h"
#include "llm/text/sampler.h"
#include "llm/text/stop_strings.h"
#include "llm/text/utf8.h"

namespace tw::llm {

struct GenerationOptions {
  int64_t max_tokens = 512;
  Sampling sampling;
  AnswerFormat format;
  /// The text ends before the first of these.
  std::vector<std::string> stop;
  /// If set, each token gets its log-probability, and those of this many of the likeliest. They are
  /// the model's own, before any penalty, constraint or temperature.
  std::optional<int64_t> logprobs;
  /// The prompt's tokens after its first get them too.
  bool scores_prompt = false;
  /// Whether to guess ahead, which changes nothing but the time.
  bool speculates = true;
  /// The name of an adapter, or empty for none. By default, the one that was loaded without a name.
  std::optional<std::string> lora = {};
};

class ReplyWriter {
 public:
  /// It writes `room` tokens at most.
  ReplyWriter(const Lexicon& lexicon, const Tokens& prompt, int64_t room,
              const GenerationOptions& options, const ReplyForm& form);

  void score_prompt(std::span<const float> logits, Token next);
  /// Picks the next token, and spoils the logits. Returns it, unless the reply is finished.
  std::optional<Token> write(std::span<float> logits);
  int64_t tokens_left() const { return tokens_left_; }

  bool has_news() const { return !news_.empty(); }
  /// The oldest piece that has not been taken. There is one for each token that adds anything.
  Reply take_news();

 private:
  FinishReason write_token(std::span<float> logits, Reply& piece);
  Token pick(std::span<float> logits);
  void pass_on(const std::string& text, Reply& piece);
  void publish(Reply piece);

  std::shared_ptr<const Tokenizer> tokenizer_;
  int64_t vocabulary_;
  Sampler sampler_;
  std::optional<Constraint> constraint_;
  Utf8Stream characters_;
  StopStrings stop_;
  ReplyParser parser_;

  int64_t tokens_left_;
  std::optional<int64_t> logprobs_;
  bool closes_in_time_;
  bool was_hurried_ = false;
  bool drops_space_;
  bool shows_all_;
  /// Makes the calls' ids differ between the turns of a chat, but not between runs.
  uint64_t call_seed_;
  int64_t calls_ = 0;
  Token last_ = 0;
  TokenUsage usage_;
  std::deque<Reply> news_;
};

}  // namespace tw::llm
