#include "http.h"

#include <poll.h>

namespace tw::server {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kMaxHeadBytes = 32 << 10;
constexpr auto kTimeForHead = 10s;
constexpr auto kTimeForBody = 30s;
constexpr auto kTimeForWrite = 30s;
constexpr auto kTimeToLinger = 2s;

bool is_ready(socket_t socket, int events, std::chrono::milliseconds patience) {
  pollfd watched{socket, static_cast<std::int16_t>(events), 0};
  return poll(&watched, 1, static_cast<int>(patience.count())) > 0;
}

class Connection final : public httplib::Stream {
 public:
  Connection(socket_t socket, const std::atomic<bool>& is_closing)
      : socket_(socket), is_closing_(is_closing) {}

  /// Reading fails past these.
  void allow(size_t bytes, Clock::duration time) {
    bytes_left_ = bytes;
    deadline_ = Clock::now() + time;
  }

  /// To close a socket with bytes unread would reset it, and the client might lose the answer.
  void linger() {
    shutdown(socket_, SHUT_WR);
    allow(SIZE_MAX, kTimeToLinger);
    while (refill()) continue;
  }

  bool is_readable() const override {
    while (Clock::now() < deadline_ && !is_closing_) {
      if (!unread_.empty() || is_ready(socket_, POLLIN, 100ms)) return true;
    }
    return false;
  }
  bool is_writable() const override { return !is_ready(socket_, POLLRDHUP, 0ms); }

  ssize_t read(char* bytes, size_t size) override {
    if (bytes_left_ == 0 || (unread_.empty() && !refill())) return -1;
    const size_t count = unread_.copy(bytes, std::min(size, bytes_left_));
    unread_.remove_prefix(count);
    bytes_left_ -= count;
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* bytes, size_t size) override {
    const Clock::time_point deadline = Clock::now() + kTimeForWrite;
    for (size_t sent = 0; sent < size;) {
      const ssize_t count = send(socket_, bytes + sent, size - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
      if (count < 0 && ((errno != EAGAIN && errno != EINTR) || Clock::now() > deadline)) return -1;
      if (count < 0) is_ready(socket_, POLLOUT, 100ms);
      sent += std::max<ssize_t>(count, 0);
    }
    return static_cast<ssize_t>(size);
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

 private:
  bool refill() {
    unread_ = {};
    const ssize_t count = is_readable() ? recv(socket_, buffer_.data(), buffer_.size(), 0) : 0;
    unread_ = {buffer_.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
    return count > 0;
  }

  socket_t socket_;
  const std::atomic<bool>& is_closing_;
  std::array<char, 16 << 10> buffer_{};
  std::string_view unread_;
  size_t bytes_left_ = kMaxHeadBytes;
  Clock::time_point deadline_ = Clock::now() + kTimeForHead;
};

thread_local socket_t own_socket = INVALID_SOCKET;

}  // namespace

HttpServer::HttpServer(int64_t most_connections) : most_connections_(most_connections) {
  new_task_queue = [] { return new httplib::ThreadPool(1); };
  set_tcp_nodelay(true);
  // By default a second server could take the same port, and get half of the requests.
  set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
}

HttpServer::~HttpServer() {
  is_closing_ = true;
  std::unique_lock lock(mutex_);
  closed_.wait(lock, [&] { return connections_ == 0; });
}

int HttpServer::take_port(const std::string& host, int port) {
  errno = 0;
  const int taken = port == 0 ? bind_to_any_port(host) : bind_to_port(host, port) ? port : -1;
  if (taken < 0) {
    fail("cannot listen on {}, port {}: {}", host, port,
         errno == 0 ? "there is no such address" : std::generic_category().message(errno));
  }
  // The library's queue holds five connections, and a sixth would wait a second to try again.
  ::listen(svr_sock_, SOMAXCONN);
  return taken;
}

bool HttpServer::process_and_close_socket(socket_t socket) {
  const std::scoped_lock lock(mutex_);
  try {
    if (connections_ >= most_connections_) throw std::system_error(EAGAIN, std::generic_category());
    std::thread(&HttpServer::answer, this, socket).detach();
    ++connections_;
  } catch (const std::system_error&) {
    constexpr std::string_view kBusy =
        "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: "
        "close\r\n\r\n";
    send(socket, kBusy.data(), kBusy.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    close(socket);
  }
  return true;
}

void HttpServer::answer(socket_t socket) {
  own_socket = socket;
  Connection connection(socket, is_closing_);
  const std::function<void(httplib::Request&)> after_head = [&](httplib::Request& request) {
    // Chunks have a little more than the body.
    connection.allow(2 * kMaxBodyBytes, kTimeForBody);
    // The library would act on these: cut the answer up, compress it, or read a form.
    request.ranges.clear();
    request.headers.erase("Accept-Encoding");
    request.headers.erase("Content-Type");
  };
  bool is_closed = false;
  // Later releases of the library take the two addresses too.
  [&](auto& self) {
    if constexpr (requires { self.process_request(connection, true, is_closed, after_head); }) {
      self.process_request(connection, true, is_closed, after_head);
    } else {
      self.process_request(connection, "", 0, "", 0, true, is_closed, after_head);
    }
  }(*this);
  connection.linger();
  close(socket);
  const std::scoped_lock lock(mutex_);
  --connections_;
  closed_.notify_all();
}

bool has_client_gone() { return is_ready(own_socket, POLLRDHUP, 0ms); }

std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  const auto too_large = [] {
    return HttpError(413, fmt::format("the body is larger than {} MiB", kMaxBodyBytes >> 20));
  };
  if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding"))
    throw HttpError(411, "the request needs a body, with its Content-Length");
  if (request.get_header_value<uint64_t>("Content-Length") > kMaxBodyBytes) throw too_large();
  std::string body;
  const bool is_whole = reader([&](const char* bytes, size_t size) {
    return body.append(bytes, size).size() <= kMaxBodyBytes;
  });
  if (body.size() > kMaxBodyBytes) throw too_large();
  if (!is_whole) fail("the body is cut short, damaged or too slow");
  return body;
}

}  // namespace tw::server
