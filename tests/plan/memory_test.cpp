#include "plan/memory.h"

#include <gtest/gtest.h>

#include <random>

#include "ir/traverse.h"

namespace tw {
namespace {

/// Plans in which each call writes its first tensor and reads the others.
class RandomPlan {
 public:
  explicit RandomPlan(unsigned seed) : random_(seed) {}

  Plan make() {
    Visible visible;
    std::vector<Step> steps = {bind_size(visible), call(visible)};
    return {concat(steps, body(visible, 0))};
  }

 private:
  struct Visible {
    std::vector<Var> sizes;
    std::vector<Buffer> tensors;
  };

  size_t below(size_t limit) { return random_() % limit; }
  template <class T>
  T any_of(const std::vector<T>& items) {
    return items[below(items.size())];
  }

  Step bind_size(Visible& visible) {
    const Expr value = visible.sizes.empty() ? 0 : any_of(visible.sizes) * 7 % 50;
    return {ComputeSize{visible.sizes.emplace_back(make_size_var("n")), value + below(40)}};
  }

  Step call(Visible& visible) {
    const Expr rows = below(3) == 0 ? Expr(below(60)) : any_of(visible.sizes);
    Call step{.buffers = {Buffer("t", kFloat32, {rows, 1 + below(300)})}};
    for (size_t reads = visible.tensors.empty() ? 0 : below(3); reads > 0; --reads)
      step.buffers.push_back(any_of(visible.tensors));
    visible.tensors.push_back(step.buffers[0]);
    return {step};
  }

  Step branch(Visible& visible, int depth) {
    ControlStep step{{.condition = eq(any_of(visible.sizes) % 2, 0)}};
    std::vector<Buffer> results;
    for (int arm = 0; arm < 2; ++arm) {
      Visible inner = visible;
      step.bodies.push_back(body(inner, depth));
      step.bodies.back().push_back(call(inner));
      results.push_back(inner.tensors.back());
    }
    const Var rows = visible.sizes.emplace_back(make_size_var("joined"));
    step.flow.sizes = {{rows, results[0]->shape[0], results[1]->shape[0]}};
    step.flow.tensors = {
        {visible.tensors.emplace_back(results[0].reshaped({rows})), results[0], results[1]}};
    return {step};
  }

  Step loop(Visible& visible, int depth) {
    const Var counter = visible.sizes.emplace_back(make_size_var("i"));
    const Buffer initial = any_of(visible.tensors);
    const Buffer carried = visible.tensors.emplace_back(initial.reshaped(initial->shape));
    Visible inner = visible;
    const Flow flow{
        true, lt(counter, below(4)), {{counter, 0, counter + 1}}, {{carried, initial, carried}}};
    return {ControlStep{flow, {body(inner, depth)}}};
  }

  std::vector<Step> body(Visible& visible, int depth) {
    std::vector<Step> steps;
    for (size_t count = 2 + below(8); count > 0; --count) {
      switch (below(depth < 2 ? 8 : 6)) {
        case 0: steps.push_back(bind_size(visible)); break;
        case 6: steps.push_back(branch(visible, depth + 1)); break;
        case 7: steps.push_back(loop(visible, depth + 1)); break;
        default: steps.push_back(call(visible));
      }
    }
    return steps;
  }

  std::mt19937 random_;
};

/// Runs a plan, and fails the test if a call reads a tensor whose bytes another has taken.
class Machine {
 public:
  void run(const std::vector<Step>& steps) {
    for (const Step& step : steps) std::visit([&](const auto& form) { take(form); }, step.form);
  }

  int64_t reads = 0;
  int64_t reuses = 0;

 private:
  struct Span {
    int64_t region;
    int64_t begin;
    int64_t end;
    int64_t version = 0;
  };

  int64_t value_of(const Expr& e) const { return substitute(e, sizes_).as_int().value(); }

  void take(const auto& /*other*/) { FAIL() << "an unexpected step"; }
  void take(const ComputeSize& step) { sizes_[step.var] = value_of(step.value); }

  void take(const Reserve& step) {
    reserved_[step.region] = value_of(step.bytes);
    std::erase_if(intact_, [&](const Span& span) { return span.region == step.region; });
  }

  void take(const Place& step) {
    const int64_t begin = value_of(step.offset);
    spans_[step.buffer] = {step.index, begin, begin + value_of(byte_size(step.buffer))};
    EXPECT_EQ(begin % kTensorAlignment, 0);
    EXPECT_LE(spans_[step.buffer].end, reserved_.at(step.index));
  }

  void take(const Call& step) {
    Span& written = spans_.at(step.buffers[0]);
    EXPECT_EQ(written.end - written.begin, value_of(byte_size(step.buffers[0])));
    reuses += static_cast<int64_t>(std::erase_if(intact_, [&](const Span& span) {
      return span.region == written.region &&
             std::max(span.begin, written.begin) < std::min(span.end, written.end);
    }));
    written.version = ++versions_;
    intact_.push_back(written);
    for (const Buffer& input : slice(step.buffers, 1)) {
      EXPECT_EQ(std::ranges::count(intact_, spans_.at(input).version, &Span::version), 1);
      ++reads;
    }
  }

  void join(const Flow& flow, bool first) {
    for (const Join<Expr>& size : flow.sizes)
      sizes_[size.name] = value_of(first ? size.first : size.second);
    for (const Join<Buffer>& tensor : flow.tensors)
      spans_[tensor.name] = spans_.at(first ? tensor.first : tensor.second);
  }

  void take(const ControlStep& step) {
    const Flow& flow = step.flow;
    if (flow.is_loop) {
      for (join(flow, true); value_of(flow.condition) != 0; join(flow, false)) run(step.bodies[0]);
      return;
    }
    const bool holds = value_of(flow.condition) != 0;
    run(step.bodies[holds ? 0 : 1]);
    join(flow, holds);
  }

  VarMap sizes_;
  std::map<int64_t, int64_t> reserved_;
  std::map<Buffer, Span> spans_;
  std::vector<Span> intact_;
  int64_t versions_ = 0;
};

TEST(Memory, LiveTensorsNeverOverlap) {
  int64_t reads = 0;
  int64_t reuses = 0;
  for (unsigned seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Machine machine;
    machine.run(assign_memory(RandomPlan(seed).make()).steps);
    reads += machine.reads;
    reuses += machine.reuses;
  }
  EXPECT_GT(reads, 2000);
  EXPECT_GT(reuses, 500);
}

}  // namespace
}  // namespace tw
