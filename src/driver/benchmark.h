#pragma once

#include "driver/model.h"

namespace tw {

struct KernelTime {
  CallInfo call;
  double seconds = 0;
  double flops = 0;
};

/// Times are medians over `runs` calls, after one to warm up.
struct Benchmark {
  size_t runs = 0;
  double seconds = 0;
  double fastest_seconds = 0;
  /// In order of execution. Empty unless profiled.
  std::vector<KernelTime> kernels;
};

/// Runs the model again and again for about `duration` seconds.
Benchmark benchmark(const Model& model, const std::vector<NamedTensor>& inputs, double duration,
                    bool profile);

/// Adds seeded values for each input that is not given: floats from -1 to 1, and otherwise zeros.
/// Symbolic extents follow `sizes` and the given inputs; one that they leave open is an error.
std::vector<NamedTensor> complete_inputs(const Model& model, std::vector<NamedTensor> given,
                                         VarMap sizes = {});

}  // namespace tw
