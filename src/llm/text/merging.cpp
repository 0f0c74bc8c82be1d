#include "llm/text/merging.h"

#include <queue>

#include "llm/text/utf8.h"

namespace tw::llm {
namespace {

constexpr size_t kNone = std::string_view::npos;

/// Indexed by the offset at which it starts. Its end is kNone once it has joined the one before.
struct Symbol {
  size_t previous = kNone;
  size_t end = kNone;
};

struct MergeCandidate {
  double rank = 0;
  size_t start = 0;
  size_t middle = 0;
  size_t end = 0;

  friend auto operator<=>(const MergeCandidate&, const MergeCandidate&) = default;
};

}  // namespace

std::vector<std::string_view> merge_characters(std::string_view text, const MergeRank& rank) {
  std::vector<Symbol> symbols(text.size());
  for (size_t at = 0, previous = kNone; at < text.size(); previous = at, at = symbols[at].end)
    symbols[at] = {previous, std::min(at + character_length(text[at]), text.size())};
  const auto view = [&](size_t start) { return text.substr(start, symbols[start].end - start); };

  std::priority_queue<MergeCandidate, std::vector<MergeCandidate>, std::greater<>> pairs;
  const auto offer = [&](size_t start) {
    if (start == kNone || symbols[start].end == text.size()) return;
    const size_t middle = symbols[start].end;
    if (const std::optional<double> found = rank(view(start), view(middle)))
      pairs.push({*found, start, middle, symbols[middle].end});
  };
  for (size_t at = 0; at < text.size(); at = symbols[at].end) offer(at);
  while (!pairs.empty()) {
    const MergeCandidate pair = pairs.top();
    pairs.pop();
    if (symbols[pair.start].end != pair.middle || symbols[pair.middle].end != pair.end) continue;
    symbols[pair.start].end = pair.end;
    symbols[pair.middle].end = kNone;
    if (pair.end < text.size()) symbols[pair.end].previous = pair.start;
    offer(symbols[pair.start].previous);
    offer(pair.start);
  }
  std::vector<std::string_view> pieces;
  for (size_t at = 0; at < text.size(); at = symbols[at].end) pieces.push_back(view(at));
  return pieces;
}

}  // namespace tw::llm
