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
/// A chat's next prompt often lacks the last few tokens of this one, which only open the reply.
constexpr int64_t kUnsureTokens = 8;
constexpr auto kPatience = std::chrono::milliseconds(50);

int64_t usual_cache_bytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2; }

/// The slots get a quarter of the memory.
PageLimits slot_limits_of(const SchedulerOptions& options, int64_t slot_bytes) {
  if (slot_bytes == 0) return {};
  const auto slots_in = [&](int64_t bytes) { return std::max<int64_t>(bytes / 4 / slot_bytes, 1); };
  return {slots_in(options.cache_bytes.value_or(usual_cache_bytes())),
          slots_in(options.cache_bytes.value_or(options.kept_bytes))};
}

/// `taken` is what the slots may take.
PageLimits limits_of(const SchedulerOptions& options, int64_t context, int64_t page_bytes,
                     int64_t taken) {
  const auto pages_in = [&](int64_t bytes) { return bytes / std::max<int64_t>(page_bytes, 1024); };
  if (options.cache_bytes) {
    const int64_t pages = pages_in(*options.cache_bytes - taken);
    if (pages < 1)
      fail("the cache needs at least {} bytes, not {}", page_bytes + taken, *options.cache_bytes);
    return {pages, pages};
  }
  const int64_t most =
      std::max(pages_in(usual_cache_bytes() - taken), ceil_div(context, kCachePage));
  return {most, std::min(most, pages_in(options.kept_bytes))};
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<const Model> decoder, families::Settings settings,
                     SchedulerOptions options)
    : decoder_(std::move(decoder)),
      settings_(std::move(settings)),
      options_(std::move(options)),
      state_(*decoder_),
      slot_limits_(slot_limits_of(options_, state_.slots.page_bytes())),
      limits_(limits_of(options_, settings_.context, state_.pages.page_bytes(),
                        slot_limits_.most * state_.slots.page_bytes())),
      tree_(state_.pages, limits_, settings_.adapters + 1),
      slots_(state_.slots, slot_limits_),
      context_(std::min(settings_.context, limits_.most * kCachePage)) {}

void Scheduler::check_text(const Tokens& tokens, int64_t earlier) const {
  if (tokens.empty()) fail("there are no tokens to feed: a prompt must have at least one");
  check_tokens(tokens, settings_.vocabulary);
  check_length(earlier + std::ssize(tokens));
}

void Scheduler::check_length(int64_t length) const {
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

void Scheduler::release(Job& job) {
  // A step that failed may have spoilt the state.
  slots_.keep(std::exchange(job.slot_, StateSlots::kNone), job.held_.root,
              job.start(job.failure_ ? 0 : job.held_.length), true);
  tree_.shorten(job.held_, 0);
}

void Scheduler::drop_ended_jobs() {
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& job) {
    const bool has_ended = job->is_cancelled_ || job->failure_ || job->is_finished();
    if (has_ended) release(*job);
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
  std::vector<Turn> turns;
  try {
    drop_ended_jobs();
    jobs = admit();
    turns = plan(jobs);
    Batch batch(settings_);
    for (Turn& turn : turns) {
      Job& job = *turn.job;
      const int64_t end = job.held_.length + std::ssize(turn.tokens);
      tree_.reserve(job.held_, end);
      const int64_t scored = job.wants_logits ? std::max<int64_t>(end - job.wanted, 0) : 0;
      plan_saves(turn);
      turn.first_row =
          batch.add({job.held_, job.slot_, job.pictures_, turn.tokens, turn.saves, scored});
    }
    is_stepping_ = true;
    lock.unlock();
    if (!turns.empty()) batch.run(*decoder_, state_, logits_, trace);
    lock.lock();
    ++counts_.steps;
    for (Turn& turn : turns) deliver(turn, batch);
  } catch (const std::exception&) {
    if (!lock.owns_lock()) lock.lock();
    for (Job* job : jobs) job->failure_ = std::current_exception();
  }
  for (const Turn& turn : turns) {
    for (const int64_t slot : turn.saves) slots_.give_back(slot);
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
  const int64_t most = is_recurrent() ? std::min(kMostJobs, slot_limits_.most) : kMostJobs;
  for (const std::shared_ptr<Job>& job : jobs_) {
    const bool is_in = job->has_work() && std::ssize(admitted) < most;
    (is_in ? admitted : left_out).push_back(job.get());
  }
  for (Job* job : admitted) {
    for (auto victim = left_out.rbegin();
         is_recurrent() && job->slot_ == StateSlots::kNone && slots_.spare_slots() == 0; ++victim)
      preempt(**victim);
    catch_up(*job);
  }
  while (pages_missing(admitted) > tree_.spare_pages()) {
    std::vector<Job*>& victims = left_out.empty() ? admitted : left_out;
    preempt(*victims.back());
    victims.pop_back();
  }
  for (Job* job : admitted) job->is_running_ = true;
  return admitted;
}

void Scheduler::preempt(Job& job) {
  counts_.preemptions += std::exchange(job.is_running_, false) ? 1 : 0;
  release(job);
}

/// A recurrent model can take over pages only as far as a snapshot.
void Scheduler::catch_up(Job& job) {
  std::span<const Token> known = job.start(job.wanted);
  if (is_recurrent()) {
    if (job.held_.length == job.wanted && job.slot_ != StateSlots::kNone) return;
    known = known.first(tree_.known_length(job.held_.root, known));
    const int64_t shared = std::ssize(known);
    known = known.first(slots_.known_length(job.held_.root, known));
    if (job.slot_ != StateSlots::kNone && std::ssize(known) <= job.held_.length) return;
    slots_.give_back(std::exchange(job.slot_, StateSlots::kNone));
    job.slot_ = slots_.resume(job.held_.root, known);
    tree_.shorten(job.held_, std::ssize(known));
    job.forks_ = {std::ssize(job.text) - 1 - kUnsureTokens};
    // Where two texts have parted, a third may too.
    if (shared >= std::ssize(known) + kCachePage) job.forks_.push_back(shared);
  }
  tree_.catch_up(job.held_, known);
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
      Job& leader = *other.job;
      const int64_t shared = std::min<int64_t>(
          std::ranges::mismatch(job->text, leader.text).in1 - job->text.begin(), job->wanted);
      const bool is_ahead = leader.held_.root == job->held_.root && shared >= start + kCachePage &&
                            leader.held_.length >= start && leader.held_.length < shared;
      if (is_ahead) push_unique(leader.forks_, shared);
      return is_ahead;
    };
    if (count <= 0 || std::ranges::any_of(turns, leads)) continue;
    turns.push_back({job, slice(job->text, start, start + count)});
    rows -= count;
  }
}

/// Each row before a guess needs a state to go back to. Snapshots get the slots that are left.
void Scheduler::plan_saves(Turn& turn) {
  const int64_t rows = std::ssize(turn.tokens);
  turn.saves.resize(rows, StateSlots::kNone);
  for (int64_t row = 0; is_recurrent() && row < rows; ++row) {
    const bool precedes_guess = row < turn.guessed;
    if (precedes_guess ||
        (turn.guessed == 0 && contains(turn.job->forks_, turn.job->held_.length + row + 1)))
      turn.saves[row] = slots_.take();
  }
}

/// Of the turn's tokens, the job has taken the first `rows`.
void Scheduler::settle_saves(Turn& turn, int64_t rows) {
  Job& job = *turn.job;
  const auto saved = [&](int64_t row) { return std::exchange(turn.saves[row], StateSlots::kNone); };
  if (rows < std::ssize(turn.tokens))
    slots_.give_back(std::exchange(job.slot_, rows > 0 ? saved(rows - 1) : StateSlots::kNone));
  for (int64_t row = 0; turn.guessed == 0 && row < rows; ++row)
    slots_.keep(saved(row), job.held_.root, job.start(job.held_.length - rows + row + 1), false);
}

void Scheduler::add_guesses(std::vector<Turn>& turns, int64_t spare_pages) {
  if (turns.empty() || spare_pages < std::ssize(turns)) return;
  const auto add = [&](Turn& turn, const Tokens& guess) {
    turn.tokens = concat(turn.tokens, guess);
    turn.guessed = std::ssize(guess);
  };
  int64_t most = kCheapRows / std::ssize(turns) - 1;
  if (is_recurrent()) most = std::min(most, slots_.spare_slots() / std::ssize(turns));
  std::vector<Turn*> unguessed;
  std::vector<GuessRequest> requests;
  for (Turn& turn : turns) {
    const GuessRequest request{&turn.job->text, std::min(turn.job->guessable, most)};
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
void Scheduler::deliver(Turn& turn, const Batch& batch) {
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
  settle_saves(turn, rows);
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
  const auto bytes = [&](int64_t pages, int64_t slots) {
    return pages * state_.pages.page_bytes() + slots * state_.slots.page_bytes();
  };
  counts.held_bytes = bytes(tree_.held_pages(), slots_.held_slots());
  counts.idle_bytes = bytes(tree_.idle_pages(), slots_.idle_slots());
  counts.most_bytes = bytes(limits_.most, slot_limits_.most);
  return counts;
}

}  // namespace tw::llm
