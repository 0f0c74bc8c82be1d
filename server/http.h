#pragma once

// cpp-httplib, with what a public port needs on top: a bound on each request's bytes and time, a
// thread for each connection, and a way to see that a client has gone.

#include <httplib.h>

#include "engine/engine.h"

namespace tw::server {

inline constexpr size_t kMaxBodyBytes = 8 << 20;

/// An error with a status of its own. Any other Error is a 400.
class HttpError : public Error {
 public:
  HttpError(int own_status, const std::string& message) : Error(message), status(own_status) {}
  int status;
};

/// A connection carries one request, so a body that is refused unread cannot pass for the next.
class HttpServer final : public httplib::Server {
 public:
  explicit HttpServer(int64_t most_connections);
  /// Waits for the connections that are open.
  ~HttpServer() override;

  /// Returns the port.
  int take_port(const std::string& host, int port);

 private:
  bool process_and_close_socket(socket_t socket) override;
  void answer(socket_t socket);

  int64_t most_connections_;
  std::mutex mutex_;
  std::condition_variable closed_;
  int64_t connections_ = 0;
  std::atomic<bool> is_closing_ = false;
};

/// Of the request that this thread serves.
bool has_client_gone();
std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader);

}  // namespace tw::server
