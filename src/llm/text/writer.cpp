#include "llm/text/writer.h"

#include <cmath>
#include <utility>

#include "support/error.h"

namespace tw::llm {
namespace {

constexpr int64_t kMaxLogprobs = 20;

uint64_t hash_of(const Tokens& tokens) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(Token)});
}

}  // namespace

ReplyWriter::ReplyWriter(const Lexicon& lexicon, const Tokens& prompt, int64_t room,
                         const GenerationOptions& options, const ReplyForm& form)
    : tokenizer_(lexicon.tokenizer()),
      vocabulary_(lexicon.size()),
      sampler_(options.sampling, prompt, vocabulary_),
      stop_(options.stop),
      parser_(form.shape),
      tokens_left_(std::min(options.max_tokens, room)),
      logprobs_(options.logprobs),
      closes_in_time_(options.format.json),
      drops_space_(form.is_new_turn && !form.grammar && tokenizer_->adds_space()),
      shows_all_(!form.grammar && form.shape.schemas.empty() && !form.shape.has_channels),
      call_seed_(hash_of(prompt)),
      usage_{std::ssize(prompt)} {
  if (options.max_tokens < 0)
    fail("max_tokens must be zero or more, but is {}", options.max_tokens);
  if (logprobs_.value_or(0) < 0 || logprobs_ > kMaxLogprobs)
    fail("logprobs must be from 0 to {}, but is {}", kMaxLogprobs, *logprobs_);
  if (!form.grammar) return;
  in_context("the constraint", [&] { constraint_.emplace(*form.grammar, lexicon); });
  if (closes_in_time_ && tokens_left_ < constraint_->bytes_to_finish())
    fail("JSON needs at least {} tokens, but there is room for {}", constraint_->bytes_to_finish(),
         tokens_left_);
}

void ReplyWriter::score_prompt(std::span<const float> logits, Token next) {
  check_tokens({next}, vocabulary_);
  publish({.scores = {score_token(logits.first(vocabulary_), next, logprobs_.value_or(0))}});
}

Token ReplyWriter::pick(std::span<float> logits) {
  sampler_.adjust(logits);
  if (constraint_) constraint_->restrict(logits);
  const Token token = sampler_.pick(logits);
  // Every byte has a token, so a text that lacks no more bytes than there are tokens left can end.
  const auto is_too_late = [&](Token each) {
    return constraint_->bytes_to_finish_after(each) >= tokens_left_;
  };
  if (!closes_in_time_ || !is_too_late(token)) return token;
  was_hurried_ = true;
  for (Token each = 0; each < std::ssize(logits); ++each) {
    if (logits[each] > -INFINITY && is_too_late(each)) logits[each] = -INFINITY;
  }
  return sampler_.pick(logits);
}

FinishReason ReplyWriter::write_token(std::span<float> logits, Reply& piece) {
  if (tokens_left_ == 0) return FinishReason::Length;
  if (constraint_ && !constraint_->can_go_on()) return FinishReason::Stop;
  const std::vector<float> unspoilt(logits.begin(), logprobs_ ? logits.end() : logits.begin());
  last_ = pick(logits);
  if (tokenizer_->ends_text(last_)) return FinishReason::Stop;
  --tokens_left_;
  ++usage_.completion_tokens;
  sampler_.note_written(last_);
  if (constraint_) constraint_->take(last_);
  if (logprobs_) piece.scores.push_back(score_token(unspoilt, last_, *logprobs_));
  std::string_view bytes = tokenizer_->bytes(last_);
  if (std::exchange(drops_space_, false) && bytes.starts_with(' ')) bytes.remove_prefix(1);
  std::string text;
  characters_.push(bytes, text);
  pass_on(stop_.push(text), piece);
  if (stop_.has_stopped() || parser_.is_full()) return FinishReason::Stop;
  if (constraint_ && !constraint_->can_go_on())
    return was_hurried_ ? FinishReason::Length : FinishReason::Stop;
  return tokens_left_ == 0 ? FinishReason::Length : FinishReason::Unfinished;
}

std::optional<Token> ReplyWriter::write(std::span<float> logits) {
  Reply piece;
  piece.finish = write_token(logits.first(vocabulary_), piece);
  const bool goes_on = piece.finish == FinishReason::Unfinished;
  if (!goes_on) {
    std::string rest;
    characters_.finish(rest);
    pass_on(stop_.push(rest), piece);
    pass_on(stop_.finish(), piece);
    parser_.finish(piece);
  }
  publish(std::move(piece));
  return goes_on ? std::optional(last_) : std::nullopt;
}

void ReplyWriter::pass_on(const std::string& text, Reply& piece) {
  piece.text += text;
  parser_.push(text, piece);
}

void ReplyWriter::publish(Reply piece) {
  if (!shows_all_) piece.text = piece.answer;
  // Mistral's templates take only ids of nine letters or digits.
  for (ToolCall& call : piece.calls)
    call.id = fmt::format("{:09x}", (call_seed_ + calls_++) % (uint64_t{1} << 36));
  if (piece.finish == FinishReason::Stop && calls_ > 0) piece.finish = FinishReason::ToolCalls;
  piece.usage = usage_;
  if (piece.has_news()) news_.push_back(std::move(piece));
}

Reply ReplyWriter::take_news() {
  Reply piece = std::move(news_.front());
  news_.pop_front();
  return piece;
}

}  // namespace tw::llm
