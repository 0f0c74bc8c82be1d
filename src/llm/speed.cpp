#include "llm/speed.h"

#include "llm/serve/session.h"

namespace tw::llm {
namespace {

/// llama-bench's lengths.
constexpr int64_t kPromptTokens = 512;
constexpr int64_t kGeneratedTokens = 128;

std::vector<KernelTime> add_up_layers(const std::vector<KernelTime>& calls) {
  std::map<std::pair<size_t, std::vector<std::string>>, double> totals;
  for (const KernelTime& each : calls) {
    std::vector<std::string> origins = each.call.origins;
    for (std::string& origin : origins) {
      if (origin.starts_with("blk.")) origin.erase(0, origin.find('.', 4) + 1);
    }
    if (each.seconds > 0) totals[{each.call.kernel, origins}] += each.seconds;
  }
  std::vector<KernelTime> rows = map(totals, [](const auto& total) {
    return KernelTime{{total.first.first, total.first.second}, total.second};
  });
  std::ranges::sort(rows, std::greater<>(), &KernelTime::seconds);
  return rows;
}

}  // namespace

std::vector<Benchmark> measure_speed(const std::shared_ptr<const Model>& decoder,
                                     const families::Settings& settings,
                                     const BenchOptions& options) {
  const auto time = [&](const char* workload, int64_t count, size_t at_once) {
    Tokens tokens;
    for (int64_t i = 0; i < std::min(count, settings.context); ++i)
      tokens.push_back((i * 7919) % settings.vocabulary);
    // It keeps no pages, so each run writes to the memory of the one before.
    const auto scheduler =
        std::make_shared<Scheduler>(decoder, settings, SchedulerOptions{.kept_bytes = 0});
    const auto feed = [&](Trace* trace) {
      // Another first token leaves nothing to reuse.
      tokens[0] = (tokens[0] + 1) % settings.vocabulary;
      scheduler->trace = trace;
      Session session(scheduler);
      session.feed(slice(tokens, 0, at_once));
      while (session.tokens().size() < tokens.size())
        session.feed({tokens[session.tokens().size()]});
    };
    // A run may take many seconds, so one will do.
    Benchmark result =
        measure(feed, decoder->calls(), {}, {options.seconds / 2, options.profile}, 1);
    result.workload = workload;
    result.tokens = std::ssize(tokens);
    result.kernels = add_up_layers(result.calls);
    return result;
  };
  return {time("prompt", kPromptTokens, SIZE_MAX), time("generation", kGeneratedTokens, 1)};
}

}  // namespace tw::llm
