#pragma once

// Keeps a text that is written token by token inside a grammar.

#include <mutex>
#include <span>

#include "llm/text/grammar/automaton.h"
#include "llm/text/tokenizer.h"

namespace tw::llm {

/// The tokens' bytes as a tree, with each node before those below it.
class TokenTree {
 public:
  explicit TokenTree(const Tokenizer& tokenizer);

  /// A bit for each token that does not lead from `state` to a dead end.
  std::vector<uint64_t> mask(Automaton& automaton, Automaton::State state) const;

 private:
  struct Node {
    unsigned char byte = 0;
    int32_t depth = 0;
    /// One past the last node below it.
    int32_t end = 0;
    /// The one that ends here, or -1. One whose bytes another has too gets a node of its own.
    int32_t token = -1;
  };

  std::vector<Node> nodes_;
  size_t vocabulary_;
  size_t longest_ = 0;
};

/// The tokens that a model can write. Any number of threads may use it at once.
class Lexicon {
 public:
  /// Some models have more logits than tokens, to fill their last tile.
  Lexicon(std::shared_ptr<const Tokenizer> tokenizer, int64_t logits)
      : tokenizer_(std::move(tokenizer)), size_(std::min(logits, tokenizer_->size())) {}

  const std::shared_ptr<const Tokenizer>& tokenizer() const { return tokenizer_; }
  int64_t size() const { return size_; }
  /// It is built when it is first needed.
  std::shared_ptr<const TokenTree> tree() const;

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
  int64_t size_;
  mutable std::once_flag has_tree_;
  mutable std::shared_ptr<const TokenTree> tree_;
};

class Constraint {
 public:
  Constraint(const Grammar& grammar, const Lexicon& lexicon);

  /// Rules out the tokens that cannot come next. An end token can, if the text matches.
  void restrict(std::span<float> logits);
  /// The fewest bytes that the text would lack after the token.
  int64_t bytes_to_finish_after(Token token);
  int64_t bytes_to_finish() const { return automaton_.bytes_to_finish(state_); }
  bool can_go_on() const { return automaton_.can_go_on(state_); }
  void take(Token token);

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::shared_ptr<const TokenTree> tree_;
  Automaton automaton_;
  Automaton::State state_;
  std::map<Automaton::State, std::vector<uint64_t>> masks_;
};

}  // namespace tw::llm
