#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

namespace tw::server {

/// Counts the replies that are under way or waiting.
class Queue {
 public:
  /// They are given back when it is dropped.
  using Places = std::shared_ptr<void>;

  explicit Queue(int64_t most) : most_(most) {}

  /// Refuses with a 503 if there are too few left.
  Places take(int64_t count);
  bool is_closed() const;
  /// Takes no more, and waits until all places are back.
  void close();

 private:
  int64_t most_;
  mutable std::mutex mutex_;
  std::condition_variable emptied_;
  int64_t taken_ = 0;
  bool is_closed_ = false;
};

}  // namespace tw::server
