#include "engine/trial.h"

#include <array>

#include "support/progress.h"

namespace tw {
namespace {

/// A shorter run leaves some of its weights in the caches, where the other model's turn would not.
constexpr double kColdRunSeconds = 0.03;
constexpr size_t kFewestTurns = 3;
constexpr size_t kMostTurns = 2000;

Tensor copy_of(const Tensor& tensor) { return TensorView::of(tensor).copy(); }

}  // namespace

Trial::Trial(std::shared_ptr<const Model> reference, BoundArguments arguments)
    : reference_(std::move(reference)),
      arguments_(std::move(arguments)),
      starts_(
          map(arguments_.written, [](const NamedTensor& each) { return copy_of(each.tensor); })),
      expected_(map(run(*reference_), copy_of)) {}

std::vector<Tensor> Trial::run(const Model& model, Timeline* timeline) {
  allow_interruption();
  const std::vector<Tensor> written = map(arguments_.written, std::mem_fn(&NamedTensor::tensor));
  for (size_t i = 0; i < written.size(); ++i)
    std::copy_n(starts_[i].data(), starts_[i].byte_size(), written[i].data());
  const std::vector<TensorView> views = model.arrange(arguments_.arrays);
  std::vector<Tensor> outputs(model.outputs().size());
  Trace trace;
  const auto start = std::chrono::steady_clock::now();
  model.run(views, outputs, &trace);
  if (timeline != nullptr) *timeline = {start, std::chrono::steady_clock::now(), trace.points};
  return concat(outputs, written);
}

bool Trial::gives_same_bytes(const Model& rival) {
  return std::ranges::equal(run(rival), expected_, [](const Tensor& a, const Tensor& b) {
    return a.dims() == b.dims() && std::equal(a.data(), a.data() + a.byte_size(), b.data());
  });
}

std::pair<RunTimes, RunTimes> Trial::race(const Model& rival, double seconds) {
  const std::array models = {reference_.get(), &rival};
  std::array<std::vector<Timeline>, 2> runs;
  double spent = 0;
  while (runs[0].size() < kFewestTurns || (spent < seconds && runs[0].size() < kMostTurns)) {
    for (size_t side = 0; side < 2; ++side) {
      Timeline& timeline = runs[side].emplace_back();
      run(*models[side], &timeline);
      spent += timeline.seconds();
      if (timeline.seconds() > kColdRunSeconds) continue;
      run(*models[side], &timeline);
      spent += timeline.seconds();
    }
  }
  const auto medians = [&](const std::vector<Timeline>& own) {
    return RunTimes{median(map(own, std::mem_fn(&Timeline::seconds))),
                    column_medians(map(own, [&](const Timeline& each) {
                      return each.seconds_by_call(rival.calls().size());
                    }))};
  };
  return {medians(runs[0]), medians(runs[1])};
}

}  // namespace tw
