#pragma once

// Which slot holds which recurrent state. Such a state stands for a whole text, and cannot be cut
// back to a part of it as pages can. So a running text has a slot of its own, and *snapshots* keep
// the state at a few places where another text is likely to go on.

#include "llm/serve/page_tree.h"

namespace tw::llm {

class StateSlots {
 public:
  /// The rows of padding have this slot, so for a text it stands for none.
  static constexpr int64_t kNone = 0;

  StateSlots(PagedState& state, const PageLimits& limits);

  /// A slot with any content. It may cost the least recently used snapshot. kNone if all are held.
  int64_t take();
  void give_back(int64_t slot);
  /// Makes a held slot the snapshot after `text`. One that is `for_one` goes to the first text that
  /// resumes from it, and any other is copied.
  void keep(int64_t slot, int64_t root, std::span<const Token> text, bool for_one);
  /// The length of the longest start of `text` that has a snapshot.
  int64_t known_length(int64_t root, std::span<const Token> text) const;
  /// A slot with the state after `text`, which must be empty or have a snapshot. One must be spare.
  int64_t resume(int64_t root, std::span<const Token> text);

  int64_t held_slots() const { return size() - idle_slots() - std::ssize(free_); }
  int64_t idle_slots() const { return std::ssize(snapshots_); }
  int64_t spare_slots() const { return limits_.most - held_slots(); }

 private:
  struct Snapshot {
    int64_t slot = kNone;
    int64_t root = 0;
    Tokens text;
    bool is_for_one = false;
  };

  int64_t size() const { return state_.pages() - 1; }
  std::list<Snapshot>::iterator find(int64_t root, std::span<const Token> text);

  PagedState& state_;
  PageLimits limits_;
  /// The least recently used comes first.
  std::list<Snapshot> snapshots_;
  std::vector<int64_t> free_;
};

}  // namespace tw::llm
