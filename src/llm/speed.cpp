#include "llm/speed.h"

#include <fmt/core.h>

namespace tw::llm {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

/// Without the layer's number, so that all layers add up.
std::string name_of(const CallInfo& call) {
  std::string name = join(call.origins);
  if (name.starts_with("blk.")) name.erase(0, name.find('.', 4) + 1);
  return fmt::format("kernel_{:<4} {}", call.kernel, name);
}

}  // namespace

Speed measure_speed(const LanguageModel& model, int64_t count, bool one_by_one, double seconds,
                    bool with_steps) {
  Tokens tokens;
  for (int64_t i = 0; i < count; ++i) tokens.push_back((i * 7919) % model.settings().vocabulary);
  Session session = model.session();
  const auto run = [&] {
    // Another first token leaves nothing to reuse.
    tokens[0] = (tokens[0] + 1) % model.settings().vocabulary;
    const Clock::time_point start = Clock::now();
    session.resume(slice(tokens, 0, one_by_one ? 1 : SIZE_MAX));
    while (session.tokens().size() < tokens.size()) session.feed({tokens[session.tokens().size()]});
    return seconds_between(start, Clock::now());
  };
  std::vector<double> times;
  for (double spent = 0; times.empty() || spent < seconds; spent += times.back())
    times.push_back(run());
  std::ranges::sort(times);
  Speed speed{static_cast<double>(count) / times[(times.size() - 1) / 2]};
  if (!with_steps) return speed;

  std::vector<TracePoint> points;
  session.trace = &points;
  run();
  points.push_back({0, Clock::now()});
  std::map<std::string, double> totals;
  for (size_t i = 0; i + 1 < points.size(); ++i) {
    totals[name_of(model.decoder().calls()[static_cast<size_t>(points[i].tag)])] +=
        seconds_between(points[i].time, points[i + 1].time) / static_cast<double>(count);
  }
  for (const auto& [name, total] : totals) speed.steps.push_back({name, total});
  std::ranges::sort(speed.steps, std::greater<>(), &StepTime::seconds);
  return speed;
}

}  // namespace tw::llm
