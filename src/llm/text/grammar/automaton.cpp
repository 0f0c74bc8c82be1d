#include "llm/text/grammar/automaton.h"

#include <set>

#include "support/error.h"

namespace tw::llm {
namespace {

/// In edges followed, which is about a fifth of a second.
constexpr size_t kAutomatonBudget = 20'000'000;
constexpr size_t kThreadCost = 10;
/// It takes a kilobyte or more.
constexpr size_t kStateCost = 400;

bool reads(const Network::Edge& edge) { return edge.kind == Network::Edge::Kind::Bytes; }

}  // namespace

Automaton::Automaton(const Grammar& grammar) : network_(build_network(grammar)) { state_of({}); }

void Automaton::spend(size_t work) {
  work_ += work;
  if (work_ > kAutomatonBudget) fail("the grammar reads the text in too many ways at once");
}

Automaton::State Automaton::start() { return state_of(settled({{network_.start, 0}})); }

int64_t Automaton::distance_of(const Thread& thread) const {
  return network_.nodes[thread.node].distance + frames_[thread.stack].distance;
}

int32_t Automaton::push(const Thread& after_return) {
  // A call that ends its rule needs no frame, so a rule that ends in itself is a loop.
  if (after_return.node == Network::kReturn) return after_return.stack;
  const auto [entry, is_new] = stacks_.try_emplace(after_return, frames_.size());
  if (is_new) frames_.push_back({after_return, distance_of(after_return)});
  return entry->second;
}

Automaton::Threads Automaton::settled(Threads threads) {
  std::set<Thread> seen;
  while (!threads.empty()) {
    const Thread thread = threads.back();
    threads.pop_back();
    if (!seen.insert(thread).second) continue;
    spend(kThreadCost * (1 + network_.nodes[thread.node].edges.size()));
    if (thread.node == Network::kReturn && thread.stack != 0)
      threads.push_back(frames_[thread.stack].after_return);
    for (const Network::Edge& edge : network_.nodes[thread.node].edges) {
      if (reads(edge)) continue;
      const Thread onward{edge.to, thread.stack};
      threads.push_back(edge.kind == Network::Edge::Kind::Call ? Thread{edge.callee, push(onward)}
                                                               : onward);
    }
  }
  return filter(Threads(seen.begin(), seen.end()), [&](const Thread& thread) {
    return thread == Thread() || std::ranges::any_of(network_.nodes[thread.node].edges, reads);
  });
}

Automaton::State Automaton::state_of(Threads threads) {
  const auto [entry, is_new] = states_.try_emplace(std::move(threads), threads_.size());
  if (!is_new) return entry->second;
  spend(kStateCost);
  threads_.push_back(&entry->first);
  transitions_.emplace_back().fill(kUnknown);
  int64_t& distance = distances_.emplace_back(INT64_MAX);
  for (const Thread& thread : entry->first) distance = std::min(distance, distance_of(thread));
  return entry->second;
}

Automaton::State Automaton::find_next(State state, unsigned char byte) {
  // The bytes from `low` to `high` take the same edges.
  int low = 0;
  int high = UINT8_MAX;
  Threads moved;
  for (const auto& [node, stack] : *threads_[state]) {
    spend(network_.nodes[node].edges.size());
    for (const Network::Edge& edge : network_.nodes[node].edges) {
      if (!reads(edge)) continue;
      if (edge.first <= byte && byte <= edge.last) moved.push_back({edge.to, stack});
      for (const int border : {int{edge.first}, edge.last + 1}) {
        if (border <= byte) low = std::max(low, border);
        if (border > byte) high = std::min(high, border - 1);
      }
    }
  }
  const State reached = state_of(settled(std::move(moved)));
  std::fill(transitions_[state].begin() + low, transitions_[state].begin() + high + 1, reached);
  return reached;
}

Automaton::State Automaton::next(State state, std::string_view bytes) {
  for (const char byte : bytes) state = next(state, static_cast<unsigned char>(byte));
  return state;
}

bool Automaton::can_go_on(State state) const {
  return std::ranges::any_of(*threads_[state],
                             [](const Thread& thread) { return thread != Thread(); });
}

Automaton::State Automaton::keep_only(State state) {
  Threads kept = *threads_[state];
  states_.clear();
  threads_.clear();
  transitions_.clear();
  distances_.clear();
  state_of({});
  return state_of(std::move(kept));
}

}  // namespace tw::llm
