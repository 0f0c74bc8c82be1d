#include "metrics.h"

namespace tw::server {

void Metrics::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void Metrics::count_hang_up() {
  const std::scoped_lock lock(mutex_);
  ++hang_ups_;
}

void Metrics::count_tokens(const llm::TokenUsage& usage) {
  const std::scoped_lock lock(mutex_);
  tokens_.prompt_tokens += usage.prompt_tokens;
  tokens_.completion_tokens += usage.completion_tokens;
}

void Metrics::time_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  for (size_t at = 0; at < first_tokens_.size(); ++at)
    first_tokens_[at] += at == kBuckets.size() || seconds <= kBuckets[at] ? 1 : 0;
  first_token_seconds_ += seconds;
}

std::string Metrics::report(const llm::SchedulerCounts& scheduler) const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  const auto describe = [&](std::string_view name, std::string_view type, std::string_view help) {
    text += fmt::format("# HELP tilewright_{0} {1}\n# TYPE tilewright_{0} {2}\n", name, help, type);
  };
  const auto sample = [&](std::string_view name, auto value) {
    text += fmt::format("tilewright_{} {}\n", name, value);
  };
  const auto single = [&](std::string_view name, int64_t value, std::string_view help) {
    describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(name, value);
  };
  describe("responses_total", "counter", "Responses, by their status.");
  for (const auto& [status, count] : responses_)
    sample(fmt::format(R"(responses_total{{status="{}"}})", status), count);
  single("hang_ups_total", hang_ups_, "Requests whose clients left before the end.");
  single("prompt_tokens_total", tokens_.prompt_tokens, "Tokens of prompts.");
  single("completion_tokens_total", tokens_.completion_tokens, "Tokens written.");
  single("cached_tokens_total", scheduler.reused_tokens,
         "Tokens of prompts that came from shared pages.");
  single("computed_tokens_total", scheduler.computed_tokens, "Tokens that went through the model.");
  single("guessed_tokens_total", scheduler.guessed_tokens, "Tokens guessed ahead.");
  single("accepted_tokens_total", scheduler.accepted_tokens, "Guesses that were right.");
  single("steps_total", scheduler.steps, "Calls of the model.");
  single("preemptions_total", scheduler.preemptions,
         "Times that a running text lost its pages to an older one.");
  single("texts_running", scheduler.running_jobs, "Texts that are being read or written.");
  single("texts_waiting", scheduler.waiting_jobs, "Texts that wait for their turn.");
  single("cache_held_bytes", scheduler.held_bytes, "Pages that running texts hold.");
  single("cache_idle_bytes", scheduler.idle_bytes, "Pages that are kept for later prompts.");
  single("cache_limit_bytes", scheduler.most_bytes, "The bound on all pages.");
  describe("first_token_seconds", "histogram",
           "The time from a request to the first piece of its reply.");
  for (size_t at = 0; at < first_tokens_.size(); ++at) {
    const std::string bound = at < kBuckets.size() ? fmt::format("{}", kBuckets[at]) : "+Inf";
    sample(fmt::format(R"(first_token_seconds_bucket{{le="{}"}})", bound), first_tokens_[at]);
  }
  sample("first_token_seconds_sum", first_token_seconds_);
  sample("first_token_seconds_count", first_tokens_.back());
  return text;
}

}  // namespace tw::server
