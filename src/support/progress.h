#pragma once

// Lets a user watch a long compilation, and stop it.

#include <chrono>
#include <cstddef>
#include <functional>
#include <string_view>

namespace tw {

/// Says that `done` of `total` steps of a stage are over. It throws whatever this thread's
/// ProgressWatcher throws.
void report_progress(std::string_view stage, std::size_t done, std::size_t total);

/// While it lives, it shows this thread's progress on standard error, if that is a terminal and
/// the work takes over a second.
class ProgressWatcher {
 public:
  /// `poll` is called many times a second, and stops the work by throwing anything but an Error.
  explicit ProgressWatcher(std::function<void()> poll = nullptr);
  ProgressWatcher(const ProgressWatcher&) = delete;
  ProgressWatcher& operator=(const ProgressWatcher&) = delete;
  ~ProgressWatcher();

 private:
  friend void report_progress(std::string_view, std::size_t, std::size_t);

  std::function<void()> poll_;
  ProgressWatcher* outer_;
  std::chrono::steady_clock::time_point start_;
  std::chrono::steady_clock::time_point latest_;
  bool has_drawn_ = false;
};

}  // namespace tw
