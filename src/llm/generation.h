#pragma once

#include "llm/session.h"
#include "llm/text/json_prefix.h"
#include "llm/text/sampler.h"

namespace tw::llm {

struct GenerationOptions {
  int64_t max_tokens = 512;
  Sampling sampling;
  /// Lets only a JSON object or array through, and sees that it is finished in time.
  bool json = false;
};

/// Text that is being generated. It serves one thread at a time.
class Generation {
 public:
  /// Reads the prompt. A reply does not start with the space that its first word may come with.
  Generation(std::shared_ptr<Session> session, std::shared_ptr<const Tokenizer> tokenizer,
             const Tokens& prompt, const GenerationOptions& options, bool is_reply);

  /// One or more whole characters, or nothing at the end.
  std::optional<std::string> next();
  /// All that is left. `watch`, if given, sees each piece, and can stop the text by saying false.
  std::string rest(const std::function<bool(const std::string&)>& watch);

 private:
  /// The bytes of the next token, or nothing at the end.
  std::optional<std::string_view> step();
  void keep_json(std::span<float> logits) const;

  /// Null once the text has ended.
  std::shared_ptr<Session> session_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  Sampler sampler_;
  std::optional<JsonPrefix> json_;
  int64_t tokens_left_ = 0;
  bool drops_space_ = false;
  Tensor logits_;
  /// It is fed only when the one after it is wanted.
  std::optional<Token> last_;
  Utf8Stream characters_;
};

}  // namespace tw::llm
