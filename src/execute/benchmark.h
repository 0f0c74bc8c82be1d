#pragma once

#include "execute/model.h"
#include "ir/traverse.h"

namespace tw {

struct KernelTime {
  CallInfo call;
  double seconds = 0;
  double flops = 0;
  /// If it has several stages: the result and the seconds of each one that was caught running.
  std::vector<std::pair<std::string, double>> stages;
};

/// One run, and when each of its kernels started.
struct Timeline {
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  std::vector<TracePoint> points;

  std::chrono::steady_clock::time_point end_of(size_t point) const {
    return point + 1 < points.size() ? points[point + 1].time : end;
  }
  double seconds() const { return std::chrono::duration<double>(end - start).count(); }
  /// The time in each of the model's `calls`, however often a loop made it.
  std::vector<double> seconds_by_call(size_t calls) const;
};

double median(std::vector<double> values);
/// For rows of equal length.
std::vector<double> column_medians(const std::vector<std::vector<double>>& rows);

/// Times are medians over `runs` runs.
struct Benchmark {
  /// "run" for a model or a kernel; "prompt" or "generation" of `tokens` for a language model.
  std::string workload = "run";
  int64_t tokens = 0;
  size_t runs = 0;
  double seconds = 0;
  double fastest_seconds = 0;
  /// The rest is empty unless profiled. These are the rows to show.
  std::vector<KernelTime> kernels;
  /// The first few runs, and the calls that their points name by tag.
  std::vector<Timeline> timelines;
  std::vector<KernelTime> calls;
};

struct BenchOptions {
  /// About how long to go on for.
  double seconds = 2;
  bool profile = false;
};

/// Does the same work each time, and notes its kernels in the trace if there is one.
using Workload = std::function<void(Trace*)>;

/// `calls` are those of the model that the workload runs, and `sizes` give their flops a value.
Benchmark measure(const Workload& workload, const std::vector<CallInfo>& calls, const VarMap& sizes,
                  const BenchOptions& options, size_t fewest_runs);

/// Measures calls of the model, after one to warm up.
Benchmark benchmark(const Model& model, const std::vector<NamedTensor>& inputs,
                    const BenchOptions& options);

/// The timelines in the JSON trace format, which Perfetto opens.
std::string to_trace(const std::vector<Benchmark>& results);

/// The values that the shapes of some inputs give to the model's symbols.
VarMap sizes_in_shapes(const Model& model, const std::map<std::string, Dims>& shapes);
std::map<std::string, Dims> shapes_of(const std::vector<NamedTensor>& arrays);

}  // namespace tw
