#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace tw::llm {

/// Cuts text into the words within which byte-pair encoding merges.
class WordSplitter {
 public:
  /// `name` is the file's "tokenizer.ggml.pre".
  explicit WordSplitter(std::string_view name);
  /// Regular expressions. An empty one stands for GPT-2's.
  WordSplitter(const std::vector<std::string_view>& patterns, bool is_like_llama3);

  /// `text` must be UTF-8.
  std::vector<std::string_view> split(std::string_view text) const;
  /// Whether this family takes a word that is a token as it is, and starts each text with BOS.
  bool is_like_llama3() const { return is_like_llama3_; }
  /// As PCRE2 takes them.
  const std::vector<std::string>& sources() const { return sources_; }

 private:
  /// Each cuts further what the one before it left.
  std::vector<std::shared_ptr<const void>> patterns_;
  std::vector<std::string> sources_;
  bool is_like_llama3_ = false;
};

/// The runs of `text` that a pattern matches.
std::vector<std::string_view> find_matches(const std::string& pattern, std::string_view text);

}  // namespace tw::llm
