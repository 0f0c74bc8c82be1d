#pragma once

#include "llm/language_model.h"

namespace tw::server {

/// Any number of threads may use it at once.
class Metrics {
 public:
  void count_response(int status);
  void count_hang_up();
  void count_tokens(const llm::TokenUsage& usage);
  void time_first_token(double seconds);

  /// In Prometheus' text format.
  std::string report(const llm::SchedulerCounts& scheduler) const;

 private:
  static constexpr std::array kBuckets = {0.025, 0.05, 0.1,  0.25, 0.5, 1.0,
                                          2.5,   5.0,  10.0, 30.0, 60.0};

  mutable std::mutex mutex_;
  std::map<int, int64_t> responses_;
  int64_t hang_ups_ = 0;
  llm::TokenUsage tokens_;
  /// How many took no longer than each bucket, and how many there are.
  std::array<int64_t, kBuckets.size() + 1> first_tokens_{};
  double first_token_seconds_ = 0;
};

}  // namespace tw::server
