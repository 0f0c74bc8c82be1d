#pragma once

#include <functional>
#include <optional>
#include <span>

#include "llm/text/portable/characters.h"

namespace tw::llm {

/// Indexed by the offset at which it starts. Its end is kNoOffset once it has joined the one
/// before.
struct Symbol {
  size_t previous;
  size_t end;
};
inline constexpr size_t kNoOffset = std::string_view::npos;

struct MergeCandidate {
  double rank;
  size_t start;
  size_t middle;
  size_t end;

  friend auto operator<=>(const MergeCandidate&, const MergeCandidate&) = default;
};

/// Splits UTF-8 text into characters, and merges the best pair, the leftmost among equals, until
/// none is left. Then `take` gets each piece. Byte-pair encoding and SentencePiece differ only in
/// `rank`, which says how soon two neighbours merge, the lowest first, or nothing if they do not.
///
/// It needs a symbol and two candidates for each byte.
template <class Rank, class Take>
void merge_characters(std::string_view text, Symbol* symbols, MergeCandidate* heap,
                      const Rank& rank, const Take& take) {
  for (size_t at = 0, previous = kNoOffset; at < text.size(); previous = at, at = symbols[at].end)
    symbols[at] = {previous, std::min(at + character_length(text[at]), text.size())};
  const auto view = [&](size_t start) {
    return std::string_view(&text[start], symbols[start].end - start);
  };
  size_t count = 0;
  const auto offer = [&](size_t start) {
    if (start == kNoOffset || symbols[start].end == text.size()) return;
    const size_t middle = symbols[start].end;
    const std::optional<double> found = rank(view(start), view(middle));
    if (!found) return;
    heap[count++] = {*found, start, middle, symbols[middle].end};
    std::push_heap(heap, heap + count, std::greater<>());
  };
  for (size_t at = 0; at < text.size(); at = symbols[at].end) offer(at);
  while (count > 0) {
    std::pop_heap(heap, heap + count, std::greater<>());
    const MergeCandidate pair = heap[--count];
    if (symbols[pair.start].end != pair.middle || symbols[pair.middle].end != pair.end) continue;
    symbols[pair.start].end = pair.end;
    symbols[pair.middle].end = kNoOffset;
    if (pair.end < text.size()) symbols[pair.end].previous = pair.start;
    offer(symbols[pair.start].previous);
    offer(pair.start);
  }
  for (size_t at = 0; at < text.size(); at = symbols[at].end) take(view(at));
}

}  // namespace tw::llm
