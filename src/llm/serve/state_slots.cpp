#include "llm/serve/state_slots.h"

namespace tw::llm {
namespace {

/// Each is compared with every new text.
constexpr int64_t kMostSnapshots = 512;

}  // namespace

StateSlots::StateSlots(PagedState& state, const PageLimits& limits)
    : state_(state), limits_(limits) {
  state_.add_page();
}

int64_t StateSlots::take() {
  if (spare_slots() == 0) return kNone;
  const bool is_full =
      size() >= limits_.most || idle_slots() >= std::min(limits_.kept, kMostSnapshots);
  if (free_.empty() && is_full && !snapshots_.empty()) {
    free_.push_back(snapshots_.front().slot);
    snapshots_.pop_front();
  }
  if (free_.empty()) return state_.add_page();
  const int64_t slot = free_.back();
  free_.pop_back();
  return slot;
}

void StateSlots::give_back(int64_t slot) {
  if (slot != kNone) free_.push_back(slot);
}

std::list<StateSlots::Snapshot>::iterator StateSlots::find(int64_t root,
                                                           std::span<const Token> text) {
  return std::ranges::find_if(snapshots_, [&](const Snapshot& snapshot) {
    return snapshot.root == root && std::ranges::equal(snapshot.text, text);
  });
}

void StateSlots::keep(int64_t slot, int64_t root, std::span<const Token> text, bool for_one) {
  if (slot == kNone || text.empty()) return give_back(slot);
  if (const auto twin = find(root, text); twin != snapshots_.end()) {
    give_back(twin->slot);
    snapshots_.erase(twin);
    for_one = false;
  }
  snapshots_.push_back({slot, root, {text.begin(), text.end()}, for_one});
}

int64_t StateSlots::known_length(int64_t root, std::span<const Token> text) const {
  size_t longest = 0;
  for (const Snapshot& snapshot : snapshots_) {
    const size_t length = snapshot.text.size();
    if (snapshot.root == root && length > longest && length <= text.size() &&
        std::ranges::equal(snapshot.text, text.first(length)))
      longest = length;
  }
  return static_cast<int64_t>(longest);
}

int64_t StateSlots::resume(int64_t root, std::span<const Token> text) {
  if (text.empty()) {
    const int64_t slot = take();
    state_.clear_page(slot);
    return slot;
  }
  const auto found = find(root, text);
  const int64_t source = found->slot;
  if (found->is_for_one) {
    snapshots_.erase(found);
    return source;
  }
  // If memory is short, the snapshot is evicted for its own copy.
  snapshots_.splice(snapshots_.end(), snapshots_, found);
  const int64_t slot = take();
  if (slot != source) state_.copy_page(source, slot);
  return slot;
}

}  // namespace tw::llm
