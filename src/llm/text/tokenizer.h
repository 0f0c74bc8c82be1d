#pragma once

// The tokeniser that a GGUF file describes: byte-level BPE or SentencePiece. Keys outside
// "tokenizer.ggml" are ours, for what tokenizer.json can say and GGUF cannot.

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
  /// The chat template tells which tokens are markup, where the file's types do not.
  Tokenizer(const gguf::File& file, std::string_view chat_template);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;

  /// By default the file says whether BOS comes first. Unless `add_bos` is false, it also says
  /// whether EOS comes last.
  Tokens encode(const Passage& passage, std::optional<bool> add_bos = {}) const;
  /// Of what a template wrote. No byte of a passage without controls becomes part of a control
  /// token or of markup. BOS comes first if the file says so, but not twice.
  Tokens encode_chat(const std::vector<Passage>& passages) const;
  /// Undoes `encode`, as far as the tokens make whole characters.
  std::string decode(const Tokens& tokens) const;

  int64_t size() const { return std::ssize(names_); }
  std::string_view name(Token token) const { return names_[static_cast<size_t>(token)]; }
  std::optional<Token> find(std::string_view name) const;
  /// What the token adds to a text, which may be part of a character. A control token adds nothing,
  /// unless it marks thoughts or a call.
  std::string_view bytes(Token token) const { return bytes_[static_cast<size_t>(token)]; }
  const Tokens& endings() const { return endings_; }
  bool ends_text(Token token) const { return contains(endings_, token); }
  /// The names that a template knows as "bos_token", "eos_token" and so on.
  const std::map<std::string, std::string>& named_tokens() const { return named_tokens_; }
  /// A text of more bytes than this times `n` has more than `n` tokens.
  size_t longest_token() const { return longest_token_; }
  /// Whether the first word of a text gets a space in front.
  bool adds_space() const { return adds_space_; }

 private:
  friend class TableWriter;

  /// Where the name of a token in a text stands for it.
  enum class Use : std::uint8_t {
    /// Nowhere: it comes from merging alone.
    Merged,
    Anywhere,
    /// Markup that the file types as normal: only in what a template wrote.
    InTemplates,
    /// Markup that the file types as user-defined: anywhere but in a message.
    OutsideMessages,
    /// Only in a passage that has controls.
    Control,
  };

  void read_vocabulary(const gguf::File& file, std::string_view chat_template);
  void read_endings(const gguf::File& file);
  void read_stripping(const gguf::File& file);
  bool is_ending(std::string_view name) const;
  std::optional<Token> read_id(const gguf::File& file, std::string_view name,
                               std::optional<Token> fallback) const;
  Tokens encode_passages(const std::vector<Passage>& passages, bool is_chat) const;
  /// In a chat, it does not find what a message may not become.
  std::optional<Token> find_merged(std::string_view name, bool is_chat) const;
  void encode_words(std::string_view text, bool is_chat, Tokens& tokens) const;
  void encode_pieces(std::string_view text, bool is_first, bool is_chat, Tokens& tokens) const;

  /// A copy of what the views below point into.
  std::string text_;
  std::vector<std::string_view> names_;
  std::vector<std::string> bytes_;
  std::vector<Use> uses_;
  size_t longest_token_ = 1;
  std::unordered_map<std::string_view, Token> ids_;
  /// The tokens that are found before all else, by first byte and longest first.
  std::array<Tokens, 256> specials_;

  /// Byte-level BPE has these two, and SentencePiece has scores. Gemma 4 has merges alone.
  std::optional<WordSplitter> splitter_;
  std::unordered_map<std::string_view, int64_t> merges_;
  std::vector<double> scores_;

  std::optional<Token> bos_;
  std::optional<Token> eos_;
  std::optional<Token> unknown_;
  Tokens endings_;
  std::map<std::string, std::string> named_tokens_;
  bool adds_bos_ = false;
  bool adds_eos_ = false;
  bool adds_space_ = false;
  /// The space is only for the start of all, and not after each special token.
  bool spaces_start_only_ = false;
  /// A text that has that space already gets no second.
  bool keeps_one_space_ = false;
  /// Whether texts are brought into Unicode's NFC.
  bool composes_ = false;
  /// The special tokens that swallow the white space on that side.
  Tokens strip_before_;
  Tokens strip_after_;
};

/// As byte-level BPE names its tokens.
std::string spelt_as_letters(std::string_view bytes);

/// Fails unless each is from 0 up to `vocabulary`.
void check_tokens(const Tokens& tokens, int64_t vocabulary);

}  // namespace tw::llm
