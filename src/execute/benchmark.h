#pragma once

#include "execute/model.h"

namespace tw {

struct KernelTime {
  CallInfo call;
  double seconds = 0;
  double flops = 0;
};

/// One run, and when each of its kernels started.
struct Timeline {
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  std::vector<TracePoint> points;

  std::chrono::steady_clock::time_point end_of(size_t point) const {
    return point + 1 < points.size() ? points[point + 1].time : end;
  }
};

/// Times are medians over `runs` calls, after one to warm up.
struct Benchmark {
  size_t runs = 0;
  double seconds = 0;
  double fastest_seconds = 0;
  /// In order of execution. Empty unless profiled.
  std::vector<KernelTime> kernels;
  /// The first few runs. Empty unless profiled.
  std::vector<Timeline> timelines;
};

/// Runs the model again and again for about `duration` seconds.
Benchmark benchmark(const Model& model, const std::vector<NamedTensor>& inputs, double duration,
                    bool profile);

/// The timelines in the JSON trace format, which Perfetto opens.
std::string to_trace(const Benchmark& result);

/// The values that the shapes of some inputs give to the model's symbols.
VarMap sizes_in_shapes(const Model& model, const std::map<std::string, Dims>& shapes);

/// Adds seeded values for each input that is not given: floats from -1 to 1, and otherwise zeros.
/// Symbolic extents follow `sizes` and the given inputs; one that they leave open is an error.
std::vector<NamedTensor> complete_inputs(const Model& model, std::vector<NamedTensor> given,
                                         VarMap sizes = {});

}  // namespace tw
