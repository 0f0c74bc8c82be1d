#pragma once

// Tilewright's C++ interface for language models. It mirrors the Python one.

#include <functional>

#include "tilewright/tilewright.h"

#pragma GCC visibility push(default)

namespace tilewright {

using Tokens = std::vector<std::int64_t>;

struct LanguageOptions {
  /// By default, as many as can run at once.
  std::optional<int> threads;
  std::string target = "cpu";
  /// The most tokens in a text. By default, the number that the model was trained for.
  std::optional<std::int64_t> context;
};

struct GenerationOptions {
  std::int64_t max_tokens = 512;
  /// Zero takes the likeliest token.
  double temperature = 0;
  /// Zero keeps all tokens.
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::uint64_t seed = 0;
  /// Lets only a JSON object or array through.
  bool json = false;
  /// Gets each piece of text as it comes, in whole characters. Returning false stops the text.
  std::function<bool(const std::string&)> stream;
};

struct Message {
  /// "system", "user" or "assistant".
  std::string role;
  std::string content;
};

/// A text so far, with its key-value cache. Copies share it, and it serves one thread at a time.
class Session : public detail::Handle {
 public:
  Tokens tokens() const;
  /// Adds tokens to the text, and returns the logits of the one to come next.
  Array feed(const Tokens& tokens);
};

/// A compiled GGUF file. Copies share it, and several threads may use it at once.
class LanguageModel : public detail::Handle {
 public:
  explicit LanguageModel(const std::filesystem::path& path, const LanguageOptions& options = {});

  std::int64_t context() const;
  /// By default the file says whether BOS comes first. Unless `special`, the name of a control
  /// token is taken as plain text.
  Tokens tokenize(const std::string& text, std::optional<bool> add_bos = {},
                  bool special = true) const;
  std::string detokenize(const Tokens& tokens) const;
  Session session() const;

  std::string generate(const std::string& prompt, const GenerationOptions& options = {}) const;
  /// The assistant's next reply. Earlier turns are not computed again.
  std::string chat(const std::vector<Message>& messages,
                   const GenerationOptions& options = {}) const;
  /// A vector of unit length: the mean of the tokens' final states, or as the file asks.
  Array embed(const std::string& text) const;
};

}  // namespace tilewright

#pragma GCC visibility pop
