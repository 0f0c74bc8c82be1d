#pragma once

#include "llm/language_model.h"

namespace tw::server {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> api_key;
  /// Other sites whose pages may call it, and under whose names it may be reached.
  std::vector<std::string> origins;
  /// The most replies under way or waiting.
  int64_t queue = 128;
  bool speculates = true;
};

/// Takes the port, loads the model, and serves until SIGTERM or SIGINT. It returns once the
/// requests that were running then have their answers.
void serve(const std::function<llm::LanguageModel()>& load, const ServerOptions& options);

}  // namespace tw::server
