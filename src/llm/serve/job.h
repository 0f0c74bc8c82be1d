#pragma once

#include "llm/serve/batch.h"
#include "llm/serve/guesses.h"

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

  HeldPages held_;
  GuessRecord record_;
  int64_t computed_ = 0;
  bool is_running_ = false;
  bool has_results_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr failure_;
};

}  // namespace tw::llm
