#include "llm/text/grammar/constraint.h"

#include <bit>
#include <cmath>

namespace tw::llm {
namespace {

/// Past either, the caches start again.
constexpr size_t kMostKeptStates = 20'000;
constexpr size_t kMostKeptMasks = 1000;

}  // namespace

TokenTree::TokenTree(const Tokenizer& tokenizer)
    : vocabulary_(static_cast<size_t>(tokenizer.size())) {
  std::vector<std::pair<std::string_view, int32_t>> sorted;
  for (int32_t token = 0; token < tokenizer.size(); ++token) {
    if (!tokenizer.bytes(token).empty() && !tokenizer.ends_text(token))
      sorted.emplace_back(tokenizer.bytes(token), token);
  }
  std::ranges::sort(sorted);
  std::vector<size_t> path;
  const auto close_from = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back())
      nodes_[path.back()].end = static_cast<int32_t>(nodes_.size());
  };
  std::string_view previous;
  for (const auto& [bytes, token] : sorted) {
    const auto shared =
        static_cast<size_t>(std::ranges::mismatch(bytes, previous).in1 - bytes.begin());
    close_from(std::min(shared, bytes.size() - 1));
    while (path.size() < bytes.size()) {
      nodes_.push_back(
          {static_cast<unsigned char>(bytes[path.size()]), static_cast<int32_t>(path.size())});
      path.push_back(nodes_.size() - 1);
    }
    nodes_.back().token = token;
    longest_ = std::max(longest_, bytes.size());
    previous = bytes;
  }
  close_from(0);
}

std::vector<uint64_t> TokenTree::mask(Automaton& automaton, Automaton::State state) const {
  std::vector<uint64_t> words((vocabulary_ + 63) / 64);
  std::vector<Automaton::State> by_depth(longest_ + 1, state);
  for (int32_t at = 0; at < std::ssize(nodes_);) {
    const Node& node = nodes_[at];
    const Automaton::State reached = automaton.next(by_depth[node.depth], node.byte);
    if (reached == Automaton::kDead) {
      at = node.end;
      continue;
    }
    by_depth[node.depth + 1] = reached;
    if (node.token >= 0) words[node.token / 64] |= uint64_t{1} << node.token % 64;
    ++at;
  }
  return words;
}

std::shared_ptr<const TokenTree> Lexicon::tree() const {
  std::call_once(has_tree_, [&] { tree_ = std::make_shared<const TokenTree>(*tokenizer_); });
  return tree_;
}

Constraint::Constraint(const Grammar& grammar, const Lexicon& lexicon)
    : tokenizer_(lexicon.tokenizer()),
      tree_(lexicon.tree()),
      automaton_(grammar),
      state_(automaton_.start()) {}

void Constraint::restrict(std::span<float> logits) {
  if (automaton_.state_count() > kMostKeptStates || masks_.size() > kMostKeptMasks) {
    state_ = automaton_.keep_only(state_);
    masks_.clear();
  }
  automaton_.renew_budget();
  std::vector<uint64_t>& allowed = masks_[state_];
  if (allowed.empty()) {
    allowed = tree_->mask(automaton_, state_);
    for (const Token end : bytes_to_finish() == 0 ? tokenizer_->endings() : Tokens())
      allowed[end / 64] |= uint64_t{1} << end % 64;
  }
  for (size_t first = 0; first < logits.size(); first += 64) {
    const std::span part = logits.subspan(first, std::min<size_t>(64, logits.size() - first));
    const uint64_t word = allowed[first / 64];
    if (word == 0) std::ranges::fill(part, -INFINITY);
    for (uint64_t left = word == 0 ? 0 : ~word; std::countr_zero(left) < std::ssize(part);
         left &= left - 1)
      part[std::countr_zero(left)] = -INFINITY;
  }
}

int64_t Constraint::bytes_to_finish_after(Token token) {
  return automaton_.bytes_to_finish(automaton_.next(state_, tokenizer_->bytes(token)));
}

void Constraint::take(Token token) { state_ = automaton_.next(state_, tokenizer_->bytes(token)); }

}  // namespace tw::llm
