#pragma once

// Follows a text through a grammar, byte by byte. A *thread* is a node of the network with a stack
// of the nodes to return to, and a *state* is all the threads that the text so far leaves alive.
// States are made when they are first reached, and keep their transitions, so that a second visit
// costs one look-up for each byte.

#include <array>
#include <map>

#include "llm/text/grammar/network.h"

namespace tw::llm {

class Automaton {
 public:
  using State = int32_t;
  /// No text that starts so matches.
  static constexpr State kDead = 0;

  explicit Automaton(const Grammar& grammar);

  State start();
  /// Fails if the grammar reads the text in too many ways.
  State next(State state, unsigned char byte) {
    const State known = transitions_[state][byte];
    return known != kUnknown ? known : find_next(state, byte);
  }
  State next(State state, std::string_view bytes);
  /// Zero if the text matches.
  int64_t bytes_to_finish(State state) const { return distances_[state]; }
  bool can_go_on(State state) const;

  /// Finding new states draws on a budget, so that one grammar cannot stall all the others.
  void renew_budget() { work_ = 0; }
  size_t state_count() const { return threads_.size(); }
  /// Forgets all other states, and returns the new name of this one.
  State keep_only(State state);

 private:
  static constexpr State kUnknown = -1;

  struct Thread {
    int32_t node = 0;
    /// A position among the frames, where the first is the empty stack.
    int32_t stack = 0;

    friend auto operator<=>(const Thread&, const Thread&) = default;
  };
  using Threads = std::vector<Thread>;

  struct Frame {
    Thread after_return;
    /// The fewest bytes from there to the end.
    int64_t distance = 0;
  };

  void spend(size_t work);
  State find_next(State state, unsigned char byte);
  /// Follows the edges that read nothing. What is left waits for a byte, or has matched.
  Threads settled(Threads threads);
  State state_of(Threads threads);
  int32_t push(const Thread& after_return);
  int64_t distance_of(const Thread& thread) const;

  Network network_;
  size_t work_ = 0;
  std::vector<Frame> frames_ = {{}};
  std::map<Thread, int32_t> stacks_;
  std::map<Threads, State> states_;
  std::vector<const Threads*> threads_;
  std::vector<std::array<State, 256>> transitions_;
  std::vector<int64_t> distances_;
};

}  // namespace tw::llm
