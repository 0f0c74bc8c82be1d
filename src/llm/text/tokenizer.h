#pragma once

// The tokeniser that a GGUF file describes: byte-level BPE or SentencePiece.

#include <array>
#include <unordered_map>

#include "import/gguf/file.h"
#include "llm/text/word_splitter.h"

namespace tw::llm {

using Token = int64_t;
using Tokens = std::vector<Token>;

struct Passage {
  std::string text;
  /// Whether the name of a control token stands for that token, and not for its letters.
  bool has_controls = true;
};

class Tokenizer {
 public:
  explicit Tokenizer(const gguf::File& file);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  /// Of the passages as one text. By default the file says whether BOS comes first.
  Tokens encode(const std::vector<Passage>& passages, std::optional<bool> add_bos = {}) const;
  /// Undoes `encode`, as far as the tokens make whole characters.
  std::string decode(const Tokens& tokens) const;

  int64_t size() const { return std::ssize(names_); }
  /// What the token adds to a text: nothing for a control token, and perhaps part of a character.
  std::string_view bytes(Token token) const { return bytes_[static_cast<size_t>(token)]; }
  bool ends_text(Token token) const { return contains(endings_, token); }
  /// The name of the token that ends a text, or nothing.
  std::string eos_name() const;
  /// The token that some models expect at the end of a text to embed.
  std::optional<Token> closing_token() const { return adds_eos_ ? eos_ : std::nullopt; }
  /// Whether the first word of a text gets a space in front.
  bool adds_space() const { return adds_space_; }

 private:
  void read_vocabulary(const gguf::File& file);
  std::optional<Token> read_id(const gguf::File& file, std::string_view name,
                               std::optional<Token> fallback) const;
  std::optional<Token> find(std::string_view name) const;
  void encode_words(std::string_view text, Tokens& tokens) const;
  void encode_pieces(std::string_view text, Tokens& tokens) const;

  /// A copy of what the views below point into.
  std::string text_;
  std::vector<std::string_view> names_;
  std::vector<std::string> bytes_;
  std::vector<bool> is_control_;
  std::unordered_map<std::string_view, Token> ids_;
  /// The tokens that are found before all else, by first byte and longest first.
  std::array<Tokens, 256> specials_;

  /// Byte-level BPE has these two, and SentencePiece has scores.
  std::optional<WordSplitter> splitter_;
  std::unordered_map<std::string_view, int64_t> merges_;
  std::vector<double> scores_;

  std::optional<Token> bos_;
  std::optional<Token> eos_;
  std::optional<Token> unknown_;
  Tokens endings_;
  bool adds_bos_ = false;
  bool adds_eos_ = false;
  bool adds_space_ = false;
};

/// Fails unless each is from 0 up to `vocabulary`.
void check_tokens(const Tokens& tokens, int64_t vocabulary);

}  // namespace tw::llm
