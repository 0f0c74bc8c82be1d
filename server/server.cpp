#include "server.h"

#include <csignal>
#include <future>

#include "access.h"
#include "endpoints.h"

namespace tw::server {
namespace {

using httplib::Request;
using httplib::Response;

/// Beside those in the queue, for monitors and for clients that are about to be refused.
constexpr int64_t kSpareConnections = 384;
constexpr const char* kChatPage =
#include "chat_page.inc"
    ;

std::atomic<bool> is_asked_to_end = false;

/// A second signal ends the process at once.
void catch_signals() {
  for (const int number : {SIGTERM, SIGINT}) {
    std::signal(number, [](int) {
      is_asked_to_end = true;
      std::signal(SIGTERM, SIG_DFL);
      std::signal(SIGINT, SIG_DFL);
    });
  }
}

void send_failure(Response& response) {
  const auto [status, body] = describe_failure();
  response.status = status;
  if (status == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (status == 503) response.set_header("Retry-After", "1");
  send_json(response, body);
}

void add_guards(HttpServer& http, const ServerOptions& options) {
  http.set_pre_routing_handler([&](const Request& request, Response& response) {
    check_site(request, response, options);
    if (request.method == "OPTIONS") {
      response.status = 204;
      return httplib::Server::HandlerResponse::Handled;
    }
    if (request.path != "/" && request.path != "/health") check_key(request, options);
    if (request.method != "GET" && request.method != "HEAD" && request.method != "POST")
      throw HttpError(405, "the server takes only GET and POST");
    return httplib::Server::HandlerResponse::Unhandled;
  });
  http.set_exception_handler(
      [](const Request&, Response& response, const std::exception_ptr& failure) {
        try {
          std::rethrow_exception(failure);
        } catch (const std::exception&) {
          send_failure(response);
        }
      });
  // This is for what the library refuses by itself.
  http.set_error_handler([](const Request& request, Response& response) {
    if (!response.body.empty()) return;
    const std::string message = response.status == 404
                                    ? fmt::format("there is no {} {}", request.method, request.path)
                                    : "the request is not valid HTTP, or its head is too long";
    send_json(response, error_json(response.status, message));
  });
  http.set_default_headers({{"X-Content-Type-Options", "nosniff"}});
}

void add_routes(HttpServer& http, Endpoints& endpoints, const llm::LanguageModel& model) {
  for (const auto& [path, endpoint] : {std::pair("/v1/chat/completions", &Endpoints::chat),
                                       {"/v1/completions", &Endpoints::complete},
                                       {"/v1/embeddings", &Endpoints::embed}}) {
    http.Post(path, [&, handle = endpoint](const Request& request, Response& response,
                                           const httplib::ContentReader& reader) {
      // The place comes first, so the queue bounds the memory for bodies too.
      const Queue::Places place = endpoints.queue.take(1);
      const Json body = llm::parse_json(read_body(request, reader), "the body");
      (endpoints.*handle)({JsonFields(body, "the body"), response, place});
    });
  }
  http.Post(".*", [](const Request&, Response& response, const httplib::ContentReader&) {
    response.status = 404;
  });
  http.Get("/v1/models", [&](const Request&, Response& response) {
    send_json(response, {{"object", "list"},
                         {"data", map(endpoints.model_names(),
                                      std::bind_front(&Endpoints::describe_model, &endpoints))}});
  });
  http.Get("/v1/models/(.+)", [&](const Request& request, Response& response) {
    send_json(response, endpoints.describe_model(request.matches[1]));
  });
  http.Get("/health", [&](const Request&, Response& response) {
    if (endpoints.queue.is_closed()) throw HttpError(503, "the server is shutting down");
    send_json(response, {{"status", "ok"}});
  });
  http.Get("/metrics", [&](const Request&, Response& response) {
    response.set_content(endpoints.metrics.report(model.scheduler().counts()),
                         "text/plain; version=0.0.4");
  });
  http.Get("/", [](const Request&, Response& response) {
    response.set_header(
        "Content-Security-Policy",
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        "connect-src 'self'; img-src data:; frame-ancestors 'none'");
    response.set_content(kChatPage, "text/html; charset=utf-8");
  });
  http.set_logger([&](const Request&, const Response& response) {
    endpoints.metrics.count_response(response.status);
  });
}

void check_options(const ServerOptions& options) {
  if (options.api_key == "") fail("the API key is empty");
  if (options.api_key && options.api_key->find_first_of(" \t\r\n") != std::string::npos)
    fail("the API key has a space or the end of a line in it");
  if (options.host.empty()) fail("the host is empty. 0.0.0.0 stands for all addresses");
  for (const std::string& origin : options.origins) {
    if (origin.find("://") == std::string::npos || std::ranges::count(origin, '/') != 2)
      fail("an origin is a scheme and a host, as in https://app.example, but got '{}'", origin);
  }
}

}  // namespace

void serve(const std::function<llm::LanguageModel()>& load, const ServerOptions& options) {
  check_options(options);
  // These two must outlive the server's connections.
  std::optional<llm::LanguageModel> model;
  std::optional<Endpoints> endpoints;
  HttpServer http(options.queue + kSpareConnections);
  const int port = http.take_port(options.host, options.port);
  // Without a tokeniser it could serve nothing.
  model.emplace(load()).tokenizer();
  add_guards(http, options);
  add_routes(http, endpoints.emplace(*model, options), *model);

  catch_signals();
  if (!is_loopback(options.host) && !options.api_key)
    fmt::print(
        stderr,
        "tilewright: without --api-key, anyone who can reach this machine can use the model\n");
  const bool is_ipv6 = options.host.find(':') != std::string::npos;
  fmt::print(stderr, "tilewright: serving at http://{}:{}\n",
             is_ipv6 ? "[" + options.host + "]" : options.host, port);
  auto listening = std::async(std::launch::async, [&] { return http.listen_after_bind(); });
  const auto has_ended = [&] {
    return listening.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  while (!has_ended() && !is_asked_to_end) continue;
  // To stop first would cut off the streams.
  endpoints->queue.close();
  while (!http.is_running() && !has_ended()) continue;
  http.stop();
  if (!is_asked_to_end) fail("the server can take no more connections");
}

}  // namespace tw::server
