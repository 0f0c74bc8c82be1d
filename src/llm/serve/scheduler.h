#pragma once

// Continuous batching. A step is one call of the decoder, with the next token of each text that is
// being written and a piece of the prompts that wait. There is no thread of its own: whoever waits
// for a job takes the next step for all of them.

#include <condition_variable>
#include <mutex>

#include "llm/serve/job.h"

namespace tw::llm {

using Deadline = std::chrono::steady_clock::time_point;

/// A text has more tokens than the context holds.
class ContextFull : public Error {
 public:
  using Error::Error;
};

struct SchedulerOptions {
  /// Bounds the pages and the slots. By default they may take half of the machine's memory, or one
  /// full context, but grow past `kept_bytes` only for texts in use.
  std::optional<int64_t> cache_bytes;
  int64_t kept_bytes = int64_t{512} << 20;
  /// The most rows of a step: of prompts alone, and while other texts wait for their next tokens.
  int64_t rows = 192;
  int64_t rows_among_writers = 48;
  /// Is asked where repeats give no guess.
  Guesser guesser;
};

struct SchedulerCounts {
  // These five are as they stand, and the rest add up from the start.
  int64_t running_jobs = 0;
  int64_t waiting_jobs = 0;
  int64_t held_bytes = 0;
  int64_t idle_bytes = 0;
  int64_t most_bytes = 0;
  int64_t steps = 0;
  int64_t computed_tokens = 0;
  int64_t reused_tokens = 0;
  int64_t guessed_tokens = 0;
  int64_t accepted_tokens = 0;
  int64_t preemptions = 0;
};

/// Any number of threads may use it at once.
class Scheduler {
 public:
  /// `decoder` is what `families::import_decoder` gives, compiled.
  Scheduler(std::shared_ptr<const Model> decoder, families::Settings settings,
            SchedulerOptions options);

  const families::Settings& settings() const { return settings_; }
  /// The model's, or less if its pages would pass the bound.
  int64_t context() const { return context_; }
  /// Fails unless these tokens can follow `earlier` ones.
  void check_text(const Tokens& tokens, int64_t earlier = 0) const;
  void check_length(int64_t length) const;

  /// The job stays until it is finished or cancelled.
  void submit(std::shared_ptr<Job> job);
  void cancel(Job& job);
  /// Takes steps until `is_ready`, which runs under the lock, or until a step ends after the
  /// deadline. Returns whether it is ready, and throws the job's error if it has failed.
  bool wait(const Job& job, const std::function<bool()>& is_ready,
            Deadline deadline = Deadline::max());
  /// Takes one step, unless there is no work.
  void step();

  SchedulerCounts counts() const;

  /// If not null, gets the start of each kernel.
  Trace* trace = nullptr;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// One job's share of a step.
  struct Turn {
    Job* job = nullptr;
    Tokens tokens;
    int64_t guessed = 0;
    int64_t first_row = 0;
    /// For each token: the slot that gets the recurrent state after it, if any.
    std::vector<int64_t> saves = {};
  };

  void take_step(Lock& lock);
  bool is_recurrent() const { return state_.slots.page_bytes() > 0; }
  std::vector<Job*> admit();
  void catch_up(Job& job);
  void preempt(Job& job);
  void release(Job& job);
  int64_t pages_missing(const std::vector<Job*>& jobs) const;
  std::vector<Turn> plan(const std::vector<Job*>& jobs);
  void add_prompts(std::vector<Turn>& turns, std::vector<Job*> prompts) const;
  void add_guesses(std::vector<Turn>& turns, int64_t spare_pages);
  void plan_saves(Turn& turn);
  void deliver(Turn& turn, const Batch& batch);
  void settle_saves(Turn& turn, int64_t rows);
  void drop_ended_jobs();

  std::shared_ptr<const Model> decoder_;
  families::Settings settings_;
  SchedulerOptions options_;
  DecoderState state_;
  PageLimits slot_limits_;
  PageLimits limits_;
  PageTree tree_;
  StateSlots slots_;
  int64_t context_;
  std::vector<float> logits_;

  mutable std::mutex mutex_;
  std::condition_variable step_ended_;
  /// The decoder runs without the lock. Meanwhile nobody touches the pages, or takes a job away.
  bool is_stepping_ = false;
  /// The oldest comes first.
  std::vector<std::shared_ptr<Job>> jobs_;
  SchedulerCounts counts_;
};

/// Owns a job's place in a scheduler, and gives it up at the end.
template <class Kind>
class Ticket {
 public:
  Ticket(std::shared_ptr<Scheduler> scheduler, std::shared_ptr<Kind> job)
      : scheduler_(std::move(scheduler)), job_(std::move(job)) {
    scheduler_->submit(job_);
  }
  Ticket(Ticket&&) noexcept = default;
  Ticket& operator=(Ticket&&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only a broken tree of pages throws.
  ~Ticket() {
    if (job_) scheduler_->cancel(*job_);
  }

  Scheduler& scheduler() const { return *scheduler_; }
  Kind& operator*() const { return *job_; }
  Kind* operator->() const { return job_.get(); }
  /// Until the job has all its results.
  bool wait(Deadline deadline = Deadline::max()) const {
    return scheduler_->wait(*job_, [&] { return !job_->has_work(); }, deadline);
  }

 private:
  std::shared_ptr<Scheduler> scheduler_;
  std::shared_ptr<Kind> job_;
};

}  // namespace tw::llm
