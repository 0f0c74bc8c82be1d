#pragma once

// The bodies of OpenAI's requests.

#include "llm/language_model.h"

namespace tw::server {

using llm::Json;

/// The members of an object. One that is null counts as absent, and one of another type is an
/// error.
class JsonFields {
 public:
  /// `name` is the object's, for errors.
  JsonFields(const Json& object, std::string_view name);

  /// Null if it is absent.
  const Json& operator[](const std::string& key) const;
  std::optional<bool> flag(const std::string& key) const;
  std::optional<int64_t> integer(const std::string& key) const;
  std::optional<double> number(const std::string& key) const;
  std::optional<std::string> text(const std::string& key) const;
  /// An absent one has no members.
  JsonFields object(const std::string& key) const;

 private:
  const Json& object_;
};

struct WritingRequest {
  llm::GenerationOptions options;
  /// How many replies each prompt gets.
  int64_t choices = 1;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
};
WritingRequest read_chat_request(const JsonFields& body);
WritingRequest read_completion_request(const JsonFields& body);

llm::Chat read_chat(const JsonFields& body);

/// A string or a list of tokens, or a list of up to `most` of those.
std::vector<llm::Tokens> read_texts(const JsonFields& body, const std::string& key, size_t most,
                                    const llm::LanguageModel& model);

}  // namespace tw::server
