#include "driver/benchmark.h"

#include <random>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace tw {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 5;
constexpr size_t kMostRuns = 10000;

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

VarMap symbols_in(const Model& model, const std::vector<NamedTensor>& inputs) {
  VarMap values;
  for (const auto& [name, tensor] : inputs) {
    const Exprs& shape = model.inputs()[model.input_position(name)]->shape;
    for (size_t axis = 0; axis < std::min(shape.size(), tensor.dims().size()); ++axis) {
      if (shape[axis].op() == Op::Var) values.emplace(shape[axis], tensor.dims()[axis]);
    }
  }
  return values;
}

}  // namespace

Benchmark benchmark(const Model& model, const std::vector<NamedTensor>& inputs, double duration,
                    bool profile) {
  const std::vector<TensorView> views = model.arrange(inputs);
  if (const std::shared_ptr<const Model> variant = model.variant_for(views))
    return benchmark(*variant, inputs, duration, profile);
  std::vector<Tensor> outputs(model.outputs().size());
  model.run(views, outputs);
  std::vector<double> totals;
  std::vector<std::vector<double>> by_call(profile ? model.calls().size() : 0);
  std::vector<TracePoint> points;
  for (double spent = 0;
       totals.size() < kFewestRuns || (spent < duration && totals.size() < kMostRuns);
       spent += totals.back()) {
    points.clear();
    std::ranges::fill(outputs, Tensor());
    const Clock::time_point start = Clock::now();
    model.run(views, outputs, profile ? &points : nullptr);
    const Clock::time_point end = Clock::now();
    totals.push_back(seconds_between(start, end));
    for (std::vector<double>& times : by_call) times.push_back(0);
    for (size_t i = 0; i < points.size(); ++i) {
      by_call[static_cast<size_t>(points[i].tag)].back() +=
          seconds_between(points[i].time, i + 1 < points.size() ? points[i + 1].time : end);
    }
  }
  Benchmark result{totals.size(), median(totals), std::ranges::min(totals)};
  const VarMap sizes = symbols_in(model, inputs);
  for (size_t tag = 0; tag < by_call.size(); ++tag) {
    const CallInfo& call = model.calls()[tag];
    result.kernels.push_back(
        {call, median(by_call[tag]),
         static_cast<double>(substitute(call.flops, sizes).as_int().value_or(0))});
  }
  return result;
}

std::vector<NamedTensor> complete_inputs(const Model& model, std::vector<NamedTensor> given,
                                         VarMap sizes) {
  sizes.merge(symbols_in(model, given));
  std::mt19937 random;
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (const Buffer& input : model.inputs()) {
    if (std::ranges::count(given, input->name, &NamedTensor::name) > 0) continue;
    const Dims dims = map(substitute(input->shape, sizes), [&](const Expr& extent) {
      if (!extent.as_int())
        fail("input '{}' has the open shape {}. Give it a file or a shape", input->name,
             format_shape(input->shape));
      return *extent.as_int();
    });
    const Tensor tensor = Tensor::zeros(input->type, dims);
    for (int64_t i = 0; input->type.is_float() && i < tensor.size(); ++i) {
      Scalar::of(input->type, uniform(random)).write(tensor.data() + i * input->type.bytes());
    }
    given.push_back({input->name, tensor});
  }
  return given;
}

}  // namespace tw
