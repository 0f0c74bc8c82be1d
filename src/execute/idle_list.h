#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace tw {

/// Keeps things that serve one caller at a time, for the next caller.
template <class T>
class IdleList {
 public:
  /// An idle one, or else a new one from `make`. It comes back when the result is dropped.
  template <class Make>
  auto borrow(const Make& make) {
    const auto give_back = [this](T* used) {
      const std::scoped_lock lock(mutex_);
      idle_.emplace_back(used);
    };
    std::unique_ptr<T> item;
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      item = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!item) item = make();
    return std::unique_ptr<T, decltype(give_back)>(item.release(), give_back);
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace tw
