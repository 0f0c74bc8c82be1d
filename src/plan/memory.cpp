#include "plan/memory.h"

#include <set>

#include "arith/analyzer.h"
#include "arith/estimate.h"
#include "ir/usage.h"
#include "support/error.h"

namespace tw {
namespace {

/// Tensors are often multiples of a page. This gap keeps their rows out of the same cache sets.
constexpr int64_t kSlotGap = 17 * kTensorAlignment;

/// A stretch of a region that tensors use one after another.
struct Slot {
  Exprs sizes;
  int64_t estimated_bytes = 0;
  size_t last_step = 0;
  std::vector<Buffer> tenants;
};

struct Life {
  Buffer buffer;
  size_t first_step = 0;
  size_t last_step = 0;
};

/// The lives of the tensors without a place, in order of birth.
std::vector<Life> find_lives(const Plan& plan) {
  std::set<Buffer> placed;
  std::map<Buffer, size_t> positions;
  std::vector<Life> lives;
  for (size_t at = 0; at < plan.steps.size(); ++at) {
    if (const auto* place = std::get_if<Place>(&plan.steps[at].form)) placed.insert(place->buffer);
    for (const Buffer& buffer : buffers_of(plan.steps[at])) {
      if (placed.contains(buffer)) continue;
      const auto [entry, is_new] = positions.try_emplace(buffer, lives.size());
      if (is_new) lives.push_back({buffer, at});
      lives[entry->second].last_step = at;
    }
  }
  return lives;
}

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
    offset = named(offset + ceil_div(largest, kTensorAlignment) * kTensorAlignment + kSlotGap);
  }
  sizes.push_back({Reserve{region, offset}});
  return concat(sizes, places);
}

}  // namespace

Expr byte_size(const Buffer& buffer) { return buffer.size() * buffer->type.bytes(); }

Plan assign_memory(const Plan& plan) {
  // A region is named by the first step before which all its sizes are known and checked.
  std::map<Var, size_t> ready_at;
  size_t next_call = plan.steps.size();
  for (size_t at = plan.steps.size(); at-- > 0;) {
    if (std::holds_alternative<Call>(plan.steps[at].form)) next_call = at;
    if (const auto* size = std::get_if<ComputeSize>(&plan.steps[at].form))
      ready_at[size->var] = next_call;
  }
  std::map<size_t, std::vector<Slot>> regions;
  for (const Life& life : find_lives(plan)) {
    size_t ready = next_call;
    for (const Var& var : vars_in(life.buffer.size())) ready = std::max(ready, ready_at[var]);
    occupy_slot(regions[ready], life);
  }
  Plan result;
  int64_t count = 0;
  for (size_t at = 0; at < plan.steps.size(); ++at) {
    if (const auto region = regions.find(at); region != regions.end()) {
      std::ranges::move(lay_out(region->second, count++), std::back_inserter(result.steps));
    }
    result.steps.push_back(plan.steps[at]);
  }
  return result;
}

}  // namespace tw
