#include "llm/serve/draft_model.h"

#include "llm/text/chances.h"

namespace tw::llm {
namespace {

constexpr int64_t kLongestDraft = 7;
/// A guess stops where the draft gives all of it together less of a chance than this.
constexpr double kLeastChance = 0.35;

class Drafting final : public Job {
 public:
  Drafting(const Tokens& start, int64_t most, int64_t vocabulary)
      : most_(most), vocabulary_(vocabulary) {
    text = start;
    const bool can_read = most > 0 && std::ranges::max(text) < vocabulary;
    wanted = std::ssize(text) - (can_read ? 1 : 0);
  }

  void take(const RowResult& result) override {
    const std::span logits = result.logits.first(vocabulary_);
    const Token best = likeliest(logits);
    chance_ /= total_weight(logits, logits[best]);
    if (chance_ < kLeastChance) return;
    guess.push_back(best);
    if (std::ssize(guess) < most_) text.push_back(best);
  }

  Tokens guess;

 private:
  int64_t most_;
  int64_t vocabulary_;
  double chance_ = 1;
};

}  // namespace

Guesser guess_with_draft(std::shared_ptr<Scheduler> draft, int64_t vocabulary) {
  return [draft = std::move(draft), vocabulary](const std::vector<GuessRequest>& requests) {
    const auto tickets = map(requests, [&](const GuessRequest& request) {
      const int64_t room = draft->context() - std::ssize(*request.text);
      const int64_t most = std::min({request.most, kLongestDraft, room});
      return Ticket(draft, std::make_shared<Drafting>(*request.text, most, vocabulary));
    });
    const auto has_work = [](const Ticket<Drafting>& ticket) { return ticket->has_work(); };
    for (int64_t step = 0; step < kLongestDraft && std::ranges::any_of(tickets, has_work); ++step)
      draft->step();
    return map(tickets, [](const Ticket<Drafting>& ticket) { return ticket->guess; });
  };
}

}  // namespace tw::llm
