#pragma once

// Two builds of one model, run in turns on the same arguments.

#include "engine/arguments.h"
#include "execute/benchmark.h"

namespace tw {

/// In seconds, with the calls of kernels by their tags.
struct RunTimes {
  double whole = 0;
  std::vector<double> by_call;
};

class Trial {
 public:
  /// Runs the reference once, for its results.
  Trial(std::shared_ptr<const Model> reference, BoundArguments arguments);

  const Model& reference() const { return *reference_; }
  bool gives_same_bytes(const Model& rival);
  /// Medians for the reference and for the rival, which take turns for about so long.
  std::pair<RunTimes, RunTimes> race(const Model& rival, double seconds);

 private:
  /// The model's outputs, or the arrays that a kernel wrote.
  std::vector<Tensor> run(const Model& model, Timeline* timeline = nullptr);

  std::shared_ptr<const Model> reference_;
  BoundArguments arguments_;
  /// What a kernel's outputs hold before each call.
  std::vector<Tensor> starts_;
  std::vector<Tensor> expected_;
};

}  // namespace tw
