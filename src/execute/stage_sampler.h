#pragma once

// The stages of a kernel take turns every few microseconds, which is too often to read a clock. So
// each only marks that it is running, and a thread looks at the marks now and then.

#include <thread>

#include "execute/model.h"

namespace tw {

class StageSampler {
 public:
  /// By the tag of a call, and a stage of its kernel.
  using Shares = std::map<std::pair<int64_t, int64_t>, double>;

  /// Samples the runs that are given `trace`, from now on.
  explicit StageSampler(Trace& trace);

  /// Ends the sampling. The shares of each call add up to 1.
  Shares finish();

 private:
  Shares samples_;
  std::jthread thread_;
};

}  // namespace tw
