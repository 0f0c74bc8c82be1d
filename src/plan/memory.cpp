#include "plan/memory.h"

#include <set>
#include <utility>

#include "arith/analyzer.h"
#include "arith/estimate.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

/// Tensors are often multiples of a page. This gap keeps their rows out of the same cache sets.
constexpr int64_t kSlotGap = 17 * kTensorAlignment;
/// More than any arena grants, and so little that a sum of slots cannot overflow.
constexpr int64_t kMaxSlotBytes = int64_t{1} << 48;

/// A stretch of a region that tensors use one after another.
struct Slot {
  Exprs sizes;
  int64_t estimated_bytes = 0;
  size_t last_step = 0;
  std::vector<Buffer> tenants;
};

/// Steps are numbered in the order in which they are written, each before those inside it.
struct Life {
  Buffer buffer;
  /// The first step before which its sizes are known and checked.
  size_t ready = 0;
  size_t first_step = 0;
  size_t last_step = 0;
};

class LifeFinder {
 public:
  void scan(const std::vector<Step>& steps, std::vector<Var> waiting = {}) {
    for (const Step& step : steps) {
      const size_t at = count_++;
      const auto* control = std::get_if<ControlStep>(&step.form);
      if (const auto* place = std::get_if<Place>(&step.form)) placed_.insert(place->buffer);
      if (const auto* size = std::get_if<ComputeSize>(&step.form)) waiting.push_back(size->var);
      if (control != nullptr || std::holds_alternative<Call>(step.form)) {
        first_work_ = std::min(first_work_, at);
        for (const Var& var : std::exchange(waiting, {})) ready_at_[var] = at;
      }
      for (const Buffer& buffer : buffers_of(step)) use(buffer, at);
      if (control != nullptr) waiting = scan_bodies(*control, at);
    }
  }

  /// Those of the tensors without a place, in order of birth.
  std::vector<Life> lives;

 private:
  /// Returns the symbols that the step binds.
  std::vector<Var> scan_bodies(const ControlStep& control, size_t start) {
    const Flow& flow = control.flow;
    std::vector<Var> bound = map(flow.sizes, [](const Join<Expr>& size) { return size.name; });
    // What a loop's body hands to its next run outlives the body, so it comes with a place.
    for (const Join<Buffer>& tensor : flow.tensors) {
      sources_[tensor.name] = {tensor.first};
      if (!flow.is_loop) sources_[tensor.name].push_back(tensor.second);
    }
    for (const std::vector<Step>& body : control.bodies) scan(body, bound);
    for (Life& life : lives) {
      if (flow.is_loop && life.first_step < start && life.last_step >= start)
        life.last_step = count_ - 1;
    }
    return bound;
  }

  void use(const Buffer& buffer, size_t at) {
    if (placed_.contains(buffer)) return;
    if (const auto joined = sources_.find(buffer); joined != sources_.end()) {
      for (const Buffer& source : joined->second) use(source, at);
      return;
    }
    const auto [entry, is_new] = positions_.try_emplace(buffer, lives.size());
    if (is_new) {
      size_t ready = first_work_;
      for (const Var& var : vars_in(buffer.size())) ready = std::max(ready, ready_at_[var]);
      lives.push_back({buffer, ready, at});
    }
    lives[entry->second].last_step = at;
  }

  size_t count_ = 0;
  size_t first_work_ = SIZE_MAX;
  std::set<Buffer> placed_;
  std::map<Buffer, std::vector<Buffer>> sources_;
  std::map<Buffer, size_t> positions_;
  std::map<Var, size_t> ready_at_;
};

/// The smallest free slot that is large enough, or else the largest free one.
void occupy_slot(std::vector<Slot>& slots, const Life& life) {
  const Expr bytes = Analyzer().simplify(byte_size(life.buffer));
  const int64_t wanted = estimate(bytes);
  const auto misfit = [&](const Slot& slot) {
    return std::tuple(slot.last_step >= life.first_step, slot.estimated_bytes < wanted,
                      std::abs(slot.estimated_bytes - wanted), ~slot.last_step);
  };
  auto best = std::ranges::min_element(slots, {}, misfit);
  if (best == slots.end() || best->last_step >= life.first_step) best = slots.emplace(slots.end());
  push_unique(best->sizes, bytes);
  best->estimated_bytes = std::max(best->estimated_bytes, wanted);
  best->last_step = life.last_step;
  best->tenants.push_back(life.buffer);
}

std::vector<Step> lay_out(const std::vector<Slot>& slots, int64_t region) {
  std::vector<Step> sizes;
  std::vector<Step> places;
  const auto named = [&](const Expr& value) {
    if (value.as_int()) return value;
    sizes.push_back({ComputeSize{make_size_var(fmt::format("bytes{}", sizes.size())), value}});
    return std::get<ComputeSize>(sizes.back().form).var;
  };
  Expr offset = 0;
  for (const Slot& slot : slots) {
    for (const Buffer& tenant : slot.tenants)
      places.push_back({Place{tenant, Home::Arena, region, offset}});
    Expr largest = 0;
    for (const Expr& bytes : slot.sizes) largest = named(maximum(largest, bytes));
    largest = minimum(largest, kMaxSlotBytes);
    offset = named(offset + ceil_div(largest, kTensorAlignment) * kTensorAlignment + kSlotGap);
  }
  sizes.push_back({Reserve{region, offset}});
  return concat(sizes, places);
}

/// Puts each layout before the step of its number. `at` counts the steps.
std::vector<Step> with_layouts(const std::vector<Step>& steps,
                               std::map<size_t, std::vector<Step>>& layouts, size_t& at) {
  std::vector<Step> result;
  for (Step step : steps) {
    std::ranges::move(layouts[at++], std::back_inserter(result));
    if (auto* control = std::get_if<ControlStep>(&step.form)) {
      for (std::vector<Step>& body : control->bodies) body = with_layouts(body, layouts, at);
    }
    result.push_back(std::move(step));
  }
  return result;
}

}  // namespace

Expr byte_size(const Buffer& buffer) { return buffer.size() * buffer->type.bytes(); }

Plan assign_memory(const Plan& plan) {
  LifeFinder finder;
  finder.scan(plan.steps);
  std::map<size_t, std::vector<Slot>> regions;
  for (const Life& life : finder.lives) occupy_slot(regions[life.ready], life);
  int64_t count = 0;
  walk(plan.steps, [&](const Step& step) {
    if (const auto* reserve = std::get_if<Reserve>(&step.form))
      count = std::max(count, reserve->region + 2);
  });
  std::map<size_t, std::vector<Step>> layouts;
  for (const auto& [ready, slots] : regions) layouts[ready] = lay_out(slots, count++);
  size_t at = 0;
  return {with_layouts(plan.steps, layouts, at)};
}

}  // namespace tw
