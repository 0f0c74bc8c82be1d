#pragma once

// What the rules did, and what they tried in vain.

#include "schedule/schedule.h"

namespace tw {

struct Decision {
  /// The name of the block.
  std::string stage;
  std::string text;
  bool is_refusal = false;
  /// Whether the refusal left the block to the last rule.
  bool is_miss = false;
};

/// What the steps of an attempt return: nothing, or why their result is not worth keeping.
using Objection = std::optional<std::string>;

class Log {
 public:
  const std::vector<Decision>& decisions() const { return decisions_; }

  void chose(std::string stage, std::string text) {
    decisions_.push_back({std::move(stage), std::move(text)});
  }

  /// `action` completes "cannot ...".
  void refused(std::string stage, std::string_view action, std::string_view reason) {
    decisions_.push_back({std::move(stage), fmt::format("cannot {}: {}", action, reason), true});
  }

  void note_miss() { decisions_.back().is_miss = true; }

  /// Keeps only the refusals, from the entry at `first` on.
  void forget_choices(std::ptrdiff_t first = 0) {
    decisions_.erase(std::remove_if(decisions_.begin() + first, decisions_.end(),
                                    [](const Decision& each) { return !each.is_refusal; }),
                     decisions_.end());
  }

  /// Tries a group of primitives on `state`. If one is refused, or the steps object, it undoes them
  /// all, forgets what they chose, and notes the reason.
  template <class State, class Steps>
  bool attempt(State& state, std::string stage, std::string_view action, const Steps& steps) {
    const State before = state;
    const auto known = std::ssize(decisions_);
    Objection objection;
    try {
      if constexpr (std::is_void_v<decltype(steps())>) {
        steps();
      } else {
        objection = steps();
      }
    } catch (const ScheduleError& error) {
      // What follows the first sentence is advice for one who schedules by hand.
      objection = error.reason();
      objection->resize(std::min(objection->size(), objection->find(". ")));
    }
    if (!objection) return true;
    state = before;
    forget_choices(known);
    refused(std::move(stage), action, *objection);
    return false;
  }

 private:
  std::vector<Decision> decisions_;
};

}  // namespace tw
