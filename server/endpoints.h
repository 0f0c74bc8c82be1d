#pragma once

// OpenAI's endpoints, from a request's body to its response.

#include "http.h"
#include "metrics.h"
#include "queue.h"
#include "responses.h"
#include "server.h"

namespace tw::server {

/// One request, which has a place in the queue.
struct Exchange {
  const JsonFields& body;
  httplib::Response& response;
  Queue::Places place;
};

class Endpoints {
 public:
  Endpoints(const llm::LanguageModel& model, const ServerOptions& options);

  void chat(const Exchange& exchange);
  void complete(const Exchange& exchange);
  void embed(const Exchange& exchange);
  /// The model's own, and then those of its adapters.
  std::vector<std::string> model_names() const;
  Json describe_model(const std::string& name) const;

  Queue queue;
  Metrics metrics;

 private:
  class Replies;

  void require_model(const std::string& name) const;
  std::optional<std::string> adapter_for(const JsonFields& body) const;

  const llm::LanguageModel& model_;
  const ServerOptions& options_;
  std::string name_;
  int64_t started_;
};

void send_json(httplib::Response& response, const Json& json);
/// The status and the body for the exception that is being handled.
std::pair<int, Json> describe_failure();

}  // namespace tw::server
