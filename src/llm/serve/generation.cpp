#include "llm/serve/generation.h"

namespace tw::llm {
namespace {

/// The last token is never fed, so it needs no place in the context.
int64_t room_after(const Prompt& prompt, const Scheduler& scheduler) {
  prompt.pictures.empty() ? scheduler.check_text(prompt.tokens)
                          : scheduler.check_length(std::ssize(prompt.tokens));
  return scheduler.context() - std::ssize(prompt.tokens) + 1;
}

}  // namespace

Generation::Writing::Writing(const Scheduler& scheduler, const Lexicon& lexicon,
                             const Prompt& prompt, const GenerationOptions& options,
                             const ReplyForm& form)
    : writer(lexicon, prompt.tokens, room_after(prompt, scheduler), options, form),
      speculates(options.speculates) {
  start_with(prompt);
  wanted = options.scores_prompt ? 0 : std::ssize(text) - 1;
}

void Generation::Writing::take(const RowResult& result) {
  if (wanted + 1 < std::ssize(text)) {
    writer.score_prompt(result.logits, text[wanted + 1]);
  } else if (const std::optional<Token> token = writer.write(result.logits)) {
    text.push_back(*token);
    guessable = speculates ? writer.tokens_left() - 1 : 0;
  }
}

Generation::Generation(const std::shared_ptr<Scheduler>& scheduler, const Lexicon& lexicon,
                       const Prompt& prompt, const GenerationOptions& options,
                       const ReplyForm& form)
    : ticket_(scheduler, std::make_shared<Writing>(*scheduler, lexicon, prompt, options, form)),
      reply_{.usage = {std::ssize(prompt.tokens)}} {}

Reply Generation::next(Deadline deadline) {
  Reply piece{.finish = reply_.finish, .usage = reply_.usage};
  const auto collect = [&] {
    if (!ticket_->writer.has_news()) return false;
    piece = ticket_->writer.take_news();
    piece.usage.cached_tokens = ticket_->reused_tokens;
    return true;
  };
  if (!is_finished()) ticket_.scheduler().wait(*ticket_, collect, deadline);
  reply_ += piece;
  return piece;
}

void Generation::stop() {
  ticket_.scheduler().cancel(*ticket_);
  if (!is_finished()) reply_.finish = FinishReason::Stop;
}

const Reply& Generation::rest(const std::function<bool(const std::string&)>& watch) {
  while (!is_finished()) {
    const std::string text = next().text;
    if (watch && !text.empty() && !watch(text)) stop();
  }
  return reply_;
}

}  // namespace tw::llm
