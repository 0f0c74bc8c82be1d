#pragma once

#include <random>

#include "llm/text/grammar/automaton.h"
#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::testing {

/// Some text that matches: a few bytes at random, and then the shortest way to the end. Gives
/// nothing if that way is long.
inline std::optional<std::string> walk_through(const llm::Grammar& grammar, unsigned seed) {
  constexpr size_t kFreeBytes = 40;
  llm::Automaton automaton(grammar);
  std::minstd_rand random(seed);
  std::string text;
  for (auto state = automaton.start(); automaton.can_go_on(state);) {
    const int64_t distance = automaton.bytes_to_finish(state);
    if (distance > 500) return std::nullopt;
    if (distance == 0 && text.size() >= kFreeBytes) break;
    std::string choices;
    for (int byte = 0; byte < 256; ++byte) {
      const auto next = automaton.next(state, static_cast<unsigned char>(byte));
      if (next != llm::Automaton::kDead &&
          (text.size() < kFreeBytes || automaton.bytes_to_finish(next) < distance))
        choices += static_cast<char>(byte);
    }
    ensure(!choices.empty(), "a text that has begun can always end");
    text += choices[random() % choices.size()];
    state = automaton.next(state, static_cast<unsigned char>(text.back()));
  }
  ensure(llm::is_utf8(text), "a grammar gives whole characters");
  return text;
}

}  // namespace tw::testing
