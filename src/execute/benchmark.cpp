#include "execute/benchmark.h"

#include <random>

#include "ir/printer.h"
#include "ir/traverse.h"
#include "support/error.h"

namespace tw {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 5;
constexpr size_t kMostRuns = 10000;
constexpr size_t kMostTimelines = 20;

double seconds_between(Clock::time_point from, Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

VarMap symbols_in(const Model& model, const std::vector<NamedTensor>& inputs) {
  std::map<std::string, Dims> shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.dims();
  return sizes_in_shapes(model, shapes);
}

}  // namespace

VarMap sizes_in_shapes(const Model& model, const std::map<std::string, Dims>& shapes) {
  VarMap values;
  for (const auto& [name, dims] : shapes) {
    const Exprs& shape = model.inputs()[model.input_position(name)]->shape;
    for (size_t axis = 0; axis < std::min(shape.size(), dims.size()); ++axis) {
      if (shape[axis].op() == Op::Var) values.emplace(shape[axis], dims[axis]);
    }
  }
  return values;
}

Benchmark benchmark(const Model& model, const std::vector<NamedTensor>& inputs, double duration,
                    bool profile) {
  const std::vector<TensorView> views = model.arrange(inputs);
  if (const std::shared_ptr<const Model> variant = model.variant_for(views))
    return benchmark(*variant, inputs, duration, profile);
  std::vector<Tensor> outputs(model.outputs().size());
  model.run(views, outputs);
  std::vector<double> totals;
  std::vector<std::vector<double>> by_call(profile ? model.calls().size() : 0);
  std::vector<Timeline> timelines;
  Timeline run;
  for (double spent = 0;
       totals.size() < kFewestRuns || (spent < duration && totals.size() < kMostRuns);
       spent += totals.back()) {
    run.points.clear();
    std::ranges::fill(outputs, Tensor());
    run.start = Clock::now();
    model.run(views, outputs, profile ? &run.points : nullptr);
    run.end = Clock::now();
    totals.push_back(seconds_between(run.start, run.end));
    for (std::vector<double>& times : by_call) times.push_back(0);
    for (size_t i = 0; i < run.points.size(); ++i) {
      by_call[static_cast<size_t>(run.points[i].tag)].back() +=
          seconds_between(run.points[i].time, run.end_of(i));
    }
    if (profile && timelines.size() < kMostTimelines) timelines.push_back(run);
  }
  Benchmark result{totals.size(), median(totals), std::ranges::min(totals), {}, timelines};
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
