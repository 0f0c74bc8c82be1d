#pragma once

#include "llm/serve/batch.h"
#include "llm/serve/guesses.h"
#include "llm/serve/state_slots.h"

namespace tw::llm {

/// A text whose results somebody waits for. While a scheduler has it, it is under that one's lock.
class Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  /// Gets the results at position `wanted`, and may add to `text`. An error fails this job alone.
  virtual void take(const RowResult& result) = 0;
  /// Whether it has no more use for its pages.
  virtual bool is_finished() const { return !has_work(); }

  bool has_work() const { return wanted < std::ssize(text); }

  void start_with(Prompt prompt) {
    text = std::move(prompt.tokens);
    pictures_ = std::move(prompt.pictures);
    held_.root = prompt.adapter;
  }

  Tokens text;
  /// The first position whose results are still to come. All before it may come from shared pages.
  int64_t wanted = 0;
  bool wants_logits = true;
  /// How many more tokens `take` may add, as far as it is worth guessing them.
  int64_t guessable = 0;
  /// How many of the prompt's tokens were not computed for this job.
  int64_t reused_tokens = 0;

 private:
  friend class Scheduler;

  int64_t unread() const { return std::ssize(text) - held_.length; }

  std::span<const Token> start(int64_t length) const { return std::span(text).first(length); }

  std::vector<PictureSpan> pictures_;
  HeldPages held_;
  /// For a recurrent model: the slot with the state after the held tokens, and the lengths of the
  /// text at which snapshots are due.
  int64_t slot_ = StateSlots::kNone;
  std::vector<int64_t> forks_;
  GuessRecord record_;
  int64_t computed_ = 0;
  bool is_running_ = false;
  bool has_results_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr failure_;
};

}  // namespace tw::llm
