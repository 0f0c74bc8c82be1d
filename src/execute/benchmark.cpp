#include "execute/benchmark.h"

#include "execute/stage_sampler.h"
#include "support/error.h"
#include "support/progress.h"

namespace tw {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 5;
constexpr size_t kMostRuns = 10000;
constexpr size_t kMostTimelines = 20;

}  // namespace

std::vector<double> Timeline::seconds_by_call(size_t calls) const {
  std::vector<double> times(calls);
  for (size_t i = 0; i < points.size(); ++i) {
    times.at(static_cast<size_t>(points[i].tag)) +=
        std::chrono::duration<double>(end_of(i) - points[i].time).count();
  }
  return times;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

std::vector<double> column_medians(const std::vector<std::vector<double>>& rows) {
  std::vector<double> medians(rows.empty() ? 0 : rows[0].size());
  for (size_t column = 0; column < medians.size(); ++column)
    medians[column] =
        median(map(rows, [&](const std::vector<double>& row) { return row[column]; }));
  return medians;
}

std::map<std::string, Dims> shapes_of(const std::vector<NamedTensor>& arrays) {
  std::map<std::string, Dims> shapes;
  for (const auto& [name, tensor] : arrays) shapes[name] = tensor.dims();
  return shapes;
}

VarMap sizes_in_shapes(const Model& model, const std::map<std::string, Dims>& shapes) {
  VarMap values;
  for (const auto& [name, dims] : shapes) {
    const size_t position = model.input_position(name);
    if (position >= model.inputs().size()) continue;
    const Exprs& shape = model.inputs()[position]->shape;
    for (size_t axis = 0; axis < std::min(shape.size(), dims.size()); ++axis) {
      if (shape[axis].op() == Op::Var) values.emplace(shape[axis], dims[axis]);
    }
  }
  return values;
}

Benchmark measure(const Workload& workload, const std::vector<CallInfo>& calls, const VarMap& sizes,
                  const BenchOptions& options, size_t fewest_runs) {
  if (!(options.seconds >= 0)) fail("cannot measure for {} seconds", options.seconds);
  Benchmark result;
  std::vector<double> totals;
  std::vector<std::vector<double>> by_call;
  Timeline run;
  Trace trace;
  std::optional<StageSampler> sampler;
  if (options.profile) sampler.emplace(trace);
  for (double spent = 0;
       totals.size() < fewest_runs || (spent < options.seconds && totals.size() < kMostRuns);
       spent += totals.back()) {
    allow_interruption();
    trace.points.clear();
    run.start = Clock::now();
    workload(options.profile ? &trace : nullptr);
    run.end = Clock::now();
    run.points = trace.points;
    totals.push_back(run.seconds());
    if (options.profile) by_call.push_back(run.seconds_by_call(calls.size()));
    if (options.profile && result.timelines.size() < kMostTimelines)
      result.timelines.push_back(run);
  }
  result.runs = totals.size();
  result.seconds = median(totals);
  result.fastest_seconds = std::ranges::min(totals);
  for (const double seconds : column_medians(by_call)) {
    const size_t tag = result.calls.size();
    const int64_t flops = substitute(calls[tag].flops, sizes).as_int().value_or(0);
    result.calls.push_back({calls[tag], seconds, static_cast<double>(flops)});
  }
  for (const auto& [place, share] : sampler ? sampler->finish() : StageSampler::Shares()) {
    KernelTime& kernel = result.calls[static_cast<size_t>(place.first)];
    const auto stage = static_cast<size_t>(place.second);
    if (stage < kernel.call.stages.size())
      kernel.stages.emplace_back(kernel.call.stages[stage], share * kernel.seconds);
  }
  result.kernels = result.calls;
  return result;
}

Benchmark benchmark(const Model& model, const std::vector<NamedTensor>& inputs,
                    const BenchOptions& options) {
  const std::vector<TensorView> views = model.arrange(inputs);
  if (const std::shared_ptr<const Model> variant = model.variant_for(views))
    return benchmark(*variant, inputs, options);
  std::vector<Tensor> outputs(model.outputs().size());
  const auto call = [&](Trace* trace) {
    std::ranges::fill(outputs, Tensor());
    model.run(views, outputs, trace);
  };
  call(nullptr);
  return measure(call, model.calls(), sizes_in_shapes(model, shapes_of(inputs)), options,
                 kFewestRuns);
}

}  // namespace tw
