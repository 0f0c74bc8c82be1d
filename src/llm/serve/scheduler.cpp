#include "llm/serve/scheduler.h"

#include <unistd.h>

#include <utility>

#include "runtime/float_mode.h"
#include "support/progress.h"

namespace tw::llm {
namespace {

/// More at once would gain nothing, and slow each of them.
constexpr int64_t kMostJobs = 64;
/// Bounds the memory for attention's parts, and the time of a step on a long text.
constexpr int64_t kMostParts = 3072;
constexpr int64_t kPromptTile = 12;
/// Up to about here a step takes as long as reading the weights does, so guesses are cheap.
constexpr int64_t kCheapRows = 12;
constexpr auto kPatience = std::chrono::milliseconds(50);

PageLimits limits_of(const SchedulerOptions& options, int64_t context, int64_t page_bytes) {
  const auto pages_in = [&](int64_t bytes) { return bytes / std::max<int64_t>(page_bytes, 1024); };
  if (options.cache_bytes) {
    const int64_t pages = pages_in(*options.cache_bytes);
    if (pages < 1)
      fail("the cache needs at least {} bytes, not {}", page_bytes, *options.cache_bytes);
    return {pages, pages};
  }
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const int64_t most = std::max(pages_in(memory / 2), ceil_div(context, kCachePage));
  return {most, std::min(most, pages_in(options.kept_bytes))};
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<const Model> decoder, families::Settings settings,
                     SchedulerOptions options)
    : decoder_(std::move(decoder)),
      settings_(std::move(settings)),
      options_(std::move(options)),
      state_(slice(decoder_->inputs(), families::FirstState)),
      limits_(limits_of(options_, settings_.context, state_.page_bytes())),
      tree_(state_, limits_),
      context_(std::min(settings_.context, limits_.most * kCachePage)) {}

void Scheduler::check_text(const Tokens& tokens, int64_t earlier) const {
  if (tokens.empty()) fail("there are no tokens to feed: a prompt must have at least one");
  check_tokens(tokens, settings_.vocabulary);
  const int64_t length = earlier + std::ssize(tokens);
  if (length > context_)
    throw ContextFull(
        fmt::format("the text has {} tokens, but the context holds {}", length, context_));
}

void Scheduler::submit(std::shared_ptr<Job> job) {
  const Lock lock(mutex_);
  jobs_.push_back(std::move(job));
}

void Scheduler::cancel(Job& job) {
  const Lock lock(mutex_);
  job.is_cancelled_ = true;
  if (!is_stepping_) drop_ended_jobs();
}

void Scheduler::drop_ended_jobs() {
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& job) {
    const bool has_ended = job->is_cancelled_ || job->failure_ || job->is_finished();
    if (has_ended) tree_.shorten(job->held_, 0);
    return has_ended;
  });
}

bool Scheduler::wait(const Job& job, const std::function<bool()>& is_ready, Deadline deadline) {
  for (bool is_late = false;; is_late = Deadline::clock::now() >= deadline) {
    allow_interruption();
    Lock lock(mutex_);
    if (job.failure_) std::rethrow_exception(job.failure_);
    if (is_ready()) return true;
    if (is_late) return false;
    if (is_stepping_) {
      step_ended_.wait_for(lock, kPatience);
    } else {
      take_step(lock);
    }
  }
}

void Scheduler::step() {
  Lock lock(mutex_);
  if (!is_stepping_) take_step(lock);
}

void Scheduler::take_step(Lock& lock) {
  const DefaultFloatMode mode;
  std::vector<Job*> jobs;
  try {
    drop_ended_jobs();
    jobs = admit();
    std::vector<Turn> turns = plan(jobs);
    Batch batch;
    for (Turn& turn : turns) {
      Job& job = *turn.job;
      const int64_t end = job.held_.length + std::ssize(turn.tokens);
      tree_.reserve(job.held_, end);
      const int64_t scored = job.wants_logits ? std::max<int64_t>(end - job.wanted, 0) : 0;
      turn.first_row = batch.add(job.held_, turn.tokens, scored);
    }
    is_stepping_ = true;
    lock.unlock();
    if (!turns.empty()) batch.run(*decoder_, settings_, state_, logits_, trace);
    lock.lock();
    ++counts_.steps;
    for (const Turn& turn : turns) deliver(turn, batch);
  } catch (const std::exception&) {
    if (!lock.owns_lock()) lock.lock();
    for (Job* job : jobs) job->failure_ = std::current_exception();
  }
  is_stepping_ = false;
  drop_ended_jobs();
  step_ended_.notify_all();
}

/// The oldest jobs whose texts fit in memory together. The oldest of all always does. Where memory
/// is short, jobs that are left out lose their pages, and compute them again when their turn comes.
std::vector<Job*> Scheduler::admit() {
  std::vector<Job*> admitted;
  std::vector<Job*> left_out;
  for (const std::shared_ptr<Job>& job : jobs_) {
    const bool is_in = job->has_work() && std::ssize(admitted) < kMostJobs;
    if (is_in) tree_.catch_up(job->held_, std::span(job->text).first(job->wanted));
    (is_in ? admitted : left_out).push_back(job.get());
  }
  while (pages_missing(admitted) > tree_.spare_pages()) {
    std::vector<Job*>& victims = left_out.empty() ? admitted : left_out;
    Job& victim = *victims.back();
    counts_.preemptions += std::exchange(victim.is_running_, false) ? 1 : 0;
    tree_.shorten(victim.held_, 0);
    victims.pop_back();
  }
  for (Job* job : admitted) job->is_running_ = true;
  return admitted;
}

int64_t Scheduler::pages_missing(const std::vector<Job*>& jobs) const {
  int64_t pages = 0;
  for (const Job* job : jobs) pages += tree_.missing(job->held_, std::ssize(job->text));
  return pages;
}

std::vector<Scheduler::Turn> Scheduler::plan(const std::vector<Job*>& jobs) {
  std::vector<Turn> turns;
  std::vector<Job*> prompts;
  for (Job* job : jobs) {
    if (job->unread() == 1) {
      turns.push_back({job, {job->text.back()}});
    } else {
      prompts.push_back(job);
    }
  }
  if (prompts.empty()) {
    add_guesses(turns, tree_.spare_pages() - pages_missing(jobs));
  } else {
    add_prompts(turns, prompts);
  }
  return turns;
}

/// The shortest prompts go first, but cannot starve the oldest, which keeps a share for itself.
void Scheduler::add_prompts(std::vector<Turn>& turns, std::vector<Job*> prompts) const {
  const int64_t most = turns.empty() ? options_.rows : options_.rows_among_writers;
  // The writers' rows and these fill whole tiles together.
  int64_t rows = padded_rows(std::max(most, std::ssize(turns) + most / 2)) - std::ssize(turns);
  const Job* oldest = prompts[0];
  int64_t kept = std::min(oldest->unread(), (rows + 3) / 4);
  std::ranges::sort(prompts, {},
                    [&](const Job* job) { return std::pair(job->unread(), job != oldest); });
  for (Job* job : prompts) {
    if (job == oldest) kept = 0;
    const int64_t start = job->held_.length;
    const int64_t affordable = kMostParts / (start / kKeysPerChunk + 1) / kPromptTile * kPromptTile;
    const int64_t count = std::min({job->unread(), rows - kept, std::max(affordable, kPromptTile)});
    // What another job computes in this step, this one can take over in the next.
    const auto leads = [&](const Turn& other) {
      const int64_t end = start + kCachePage;
      return other.job->held_.length == start && end <= job->wanted &&
             std::ranges::mismatch(job->text, other.job->text).in1 - job->text.begin() >= end;
    };
    if (count <= 0 || std::ranges::any_of(turns, leads)) continue;
    turns.push_back({job, slice(job->text, start, start + count)});
    rows -= count;
  }
}

void Scheduler::add_guesses(std::vector<Turn>& turns, int64_t spare_pages) {
  if (turns.empty() || spare_pages < std::ssize(turns)) return;
  const auto add = [&](Turn& turn, const Tokens& guess) {
    turn.tokens = concat(turn.tokens, guess);
    turn.guessed = std::ssize(guess);
  };
  std::vector<Turn*> unguessed;
  std::vector<GuessRequest> requests;
  for (Turn& turn : turns) {
    const GuessRequest request{&turn.job->text,
                               std::min(turn.job->guessable, kCheapRows / std::ssize(turns) - 1)};
    if (request.most <= 0 || !turn.job->record_.is_due()) continue;
    add(turn, guess_from_repeats(request));
    if (turn.guessed > 0 || !options_.guesser) continue;
    unguessed.push_back(&turn);
    requests.push_back(request);
  }
  if (requests.empty()) return;
  const std::vector<Tokens> guesses = options_.guesser(requests);
  for (size_t at = 0; at < guesses.size(); ++at) add(*unguessed[at], guesses[at]);
}

/// A row counts if its token is the text's, which for a guess shows once the row before is taken.
void Scheduler::deliver(const Turn& turn, const Batch& batch) {
  Job& job = *turn.job;
  const int64_t start = job.held_.length;
  int64_t rows = 0;
  try {
    for (; rows < std::ssize(turn.tokens) && job.has_work() && !job.is_cancelled_ &&
           job.text[start + rows] == turn.tokens[rows];
         ++rows) {
      if (start + rows < job.wanted) continue;
      if (!std::exchange(job.has_results_, true)) {
        job.reused_tokens = std::max<int64_t>(start - job.computed_, 0);
        counts_.reused_tokens += job.reused_tokens;
      }
      job.take(batch.result(turn.first_row + rows));
      ++job.wanted;
    }
  } catch (const Error&) {
    job.failure_ = std::current_exception();
  }
  tree_.commit(job.held_, std::span(turn.tokens).first(rows));
  const int64_t accepted = std::clamp<int64_t>(rows - 1, 0, turn.guessed);
  job.record_.note(turn.guessed, accepted);
  job.computed_ += rows;
  counts_.computed_tokens += rows;
  counts_.guessed_tokens += turn.guessed;
  counts_.accepted_tokens += accepted;
}

SchedulerCounts Scheduler::counts() const {
  const Lock lock(mutex_);
  SchedulerCounts counts = counts_;
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (job->has_work()) ++(job->is_running_ ? counts.running_jobs : counts.waiting_jobs);
  }
  counts.held_bytes = tree_.held_pages() * state_.page_bytes();
  counts.idle_bytes = tree_.idle_pages() * state_.page_bytes();
  counts.most_bytes = limits_.most * state_.page_bytes();
  return counts;
}

}  // namespace tw::llm
