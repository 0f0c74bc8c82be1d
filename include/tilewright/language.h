#pragma once

// Tilewright's C++ interface for language models. It mirrors the Python one.

#include <functional>
#include <map>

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
  /// Jinja, in place of the file's.
  std::optional<std::string> chat_template = {};
  /// A smaller model with the same tokens, to guess ahead with.
  std::optional<std::filesystem::path> draft = {};
  /// Bounds the key-value cache.
  std::optional<std::int64_t> cache_bytes = {};
  /// "q8_0" or "q4_k", for a model in floats.
  std::optional<std::string> quantize = {};
  /// "f16", or "q8_0" for a key-value cache of about half the size.
  std::string cache_type = "f16";
  /// LoRA adapters by name, as GGUF files or PEFT's folders. One named "default" applies unless a
  /// call says otherwise.
  std::map<std::string, std::filesystem::path> lora = {};
  /// The GGUF file with the tower for pictures. A folder has its own.
  std::optional<std::filesystem::path> projector = {};
  /// A picture is shrunk to take no more.
  std::int64_t image_tokens = 2048;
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
  /// Takes a new seed from the system, in place of `seed`.
  bool fresh_seed = false;
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::map<std::int64_t, double> logit_bias = {};
  /// The text ends before the first of these.
  std::vector<std::string> stop = {};
  /// What the answer must match: a JSON Schema, a grammar in GBNF, or a regular expression.
  std::optional<std::string> schema = {};
  std::optional<std::string> grammar = {};
  std::optional<std::string> regex = {};
  /// Gives each token's log-probability, and those of this many of the likeliest.
  std::optional<std::int64_t> logprobs = {};
  /// Whether to guess ahead, which changes nothing but the time.
  bool speculate = true;
  /// The name of an adapter, or empty for none.
  std::optional<std::string> lora = {};
};

struct ToolCall {
  std::string id;
  std::string name;
  /// A JSON object.
  std::string arguments;
};

struct Message {
  /// "system", "user", "assistant" or "tool".
  std::string role;
  std::string content;
  /// Those that the assistant made, and the one that a tool answers.
  std::vector<ToolCall> tool_calls = {};
  std::string tool_call_id = {};
  /// The contents of PNG, JPEG, GIF or BMP files, which come before the text.
  std::vector<std::string> images = {};
};

struct Conversation {
  std::vector<Message> messages;
  /// In JSON: a list of tools in OpenAI's form, and an object of the template's variables.
  std::string tools = "null";
  std::string variables = "{}";
  /// "auto", "none", "required" or a tool's name.
  std::string tool_choice = "auto";
};

struct Logprob {
  std::int64_t token = 0;
  float logprob = 0;
  /// The likeliest tokens in its place, with theirs.
  std::vector<std::pair<std::int64_t, float>> top;
};

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t completion_tokens = 0;
  std::int64_t cached_tokens = 0;
};

struct Reply {
  /// What `generate` and `chat` return.
  std::string text;
  std::string answer;
  std::string thoughts;
  std::vector<ToolCall> tool_calls;
  std::vector<Logprob> logprobs;
  /// "stop", "length" or "tool_calls".
  std::string finish_reason;
  Usage usage;
};

/// A text so far, with its key-value cache. Copies share it, and it serves one thread at a time.
class Session : public detail::Handle {
 public:
  Tokens tokens() const;
  /// Adds tokens to the text, and returns the logits of the one to come next.
  Array feed(const Tokens& tokens);
};

/// A compiled GGUF file or Hugging Face folder. Copies share it, and several threads may use it at
/// once.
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
  /// With the adapter of this name, or with none if it is empty.
  Session session(const std::string& lora) const;

  std::string generate(const std::string& prompt, const GenerationOptions& options = {}) const;
  /// The assistant's next reply. Earlier turns are not computed again.
  std::string chat(const std::vector<Message>& messages,
                   const GenerationOptions& options = {}) const;
  // These two are `generate` and `chat`, with all that there is to say about the text.
  Reply complete(const std::string& prompt, const GenerationOptions& options = {}) const;
  Reply reply(const Conversation& conversation, const GenerationOptions& options = {}) const;
  /// The prompt that `reply` would build.
  std::string render(const Conversation& conversation) const;
  /// A vector of unit length: the mean of the tokens' final states, or as the file asks.
  Array embed(const std::string& text) const;
  /// Writes a folder with a C library that tokenises and generates, its header and its weights.
  void export_to(const std::filesystem::path& folder, const ExportOptions& options = {}) const;
};

}  // namespace tilewright

#pragma GCC visibility pop
