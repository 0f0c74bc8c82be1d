#include "execute/stage_sampler.h"

namespace tw {

StageSampler::StageSampler(Trace& trace)
    : thread_([this, &trace](const std::stop_token& stop) {
        // Each look takes a few microseconds from whichever thread shares the core.
        constexpr std::chrono::microseconds kPause(250);
        for (; !stop.stop_requested(); std::this_thread::sleep_for(kPause)) {
          const int64_t tag = trace.tag;
          const int64_t stage = std::atomic_ref(trace.stage).load(std::memory_order_relaxed);
          if (stage >= 0 && tag == trace.tag) ++samples_[{tag, stage}];
        }
      }) {}

StageSampler::Shares StageSampler::finish() {
  thread_ = {};
  std::map<int64_t, double> totals;
  for (const auto& [place, count] : samples_) totals[place.first] += count;
  for (auto& [place, count] : samples_) count /= totals[place.first];
  return samples_;
}

}  // namespace tw
