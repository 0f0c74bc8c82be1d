#include "llm/generation.h"

#include <cmath>
#include <utility>

#include "support/error.h"

namespace tw::llm {

Generation::Generation(std::shared_ptr<Session> session, std::shared_ptr<const Tokenizer> tokenizer,
                       const Tokens& prompt, const GenerationOptions& options, bool is_reply)
    : session_(std::move(session)),
      tokenizer_(std::move(tokenizer)),
      sampler_(options.sampling),
      drops_space_(is_reply && tokenizer_->adds_space()) {
  if (options.max_tokens < 0)
    fail("max_tokens must be zero or more, but is {}", options.max_tokens);
  logits_ = session_->resume(prompt);
  tokens_left_ = std::min(options.max_tokens, session_->room() + 1);
  if (options.json && tokens_left_ < json_.emplace().bytes_to_finish())
    fail("JSON needs at least 2 tokens, but there is room for {}", tokens_left_);
}

/// Every byte has a token, so a text that lacks no more bytes than there are tokens left can end.
void Generation::keep_json(std::span<float> logits) const {
  for (size_t token = 0; token < logits.size(); ++token) {
    const std::string_view bytes = tokenizer_->bytes(static_cast<Token>(token));
    JsonPrefix longer = *json_;
    if (bytes.empty() || !longer.take(bytes) || longer.bytes_to_finish() >= tokens_left_ ||
        tokenizer_->ends_text(static_cast<Token>(token)))
      logits[token] = -INFINITY;
  }
}

std::optional<std::string_view> Generation::step() {
  if (tokens_left_ == 0 || (json_ && json_->bytes_to_finish() == 0)) return std::nullopt;
  if (last_) logits_ = session_->feed({*last_});
  // Some models have more rows than tokens, to fill their last tile.
  const std::span logits(reinterpret_cast<float*>(logits_.data()),
                         static_cast<size_t>(std::min(logits_.size(), tokenizer_->size())));
  if (json_) keep_json(logits);
  last_ = sampler_.pick(logits);
  if (tokenizer_->ends_text(*last_)) return std::nullopt;
  --tokens_left_;
  std::string_view bytes = tokenizer_->bytes(*last_);
  if (json_) json_->take(bytes);
  if (std::exchange(drops_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  return bytes;
}

std::optional<std::string> Generation::next() {
  while (session_) {
    const std::optional<std::string_view> bytes = step();
    if (!bytes) session_.reset();
    std::string text = bytes ? characters_.push(*bytes) : characters_.finish();
    if (!text.empty()) return text;
  }
  return std::nullopt;
}

std::string Generation::rest(const std::function<bool(const std::string&)>& watch) {
  std::string text;
  while (const std::optional<std::string> piece = next()) {
    text += *piece;
    if (watch && !watch(*piece)) break;
  }
  return text;
}

}  // namespace tw::llm
