#pragma once

// Lets a user watch long work, and stop it.

#include <chrono>
#include <cstddef>
#include <functional>
#include <string_view>

namespace tw {

/// Throws whatever this thread's ProgressWatcher throws. Call it often during long work.
void allow_interruption();
/// The same, and says that `done` of `total` steps of a stage are over.
void report_progress(std::string_view stage, std::size_t done, std::size_t total);

/// While it lives, this thread's reports show this instead, for work that has stages within stages.
class FixedProgress {
 public:
  FixedProgress(std::string_view stage, std::size_t done, std::size_t total);
  FixedProgress(const FixedProgress&) = delete;
  FixedProgress& operator=(const FixedProgress&) = delete;
  ~FixedProgress();
};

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
  friend void allow_interruption();
  friend void report_progress(std::string_view, std::size_t, std::size_t);

  /// Returns false, having done nothing, if it is too soon to poll again.
  bool poll_if_due();

  std::function<void()> poll_;
  ProgressWatcher* outer_;
  std::chrono::steady_clock::time_point start_;
  std::chrono::steady_clock::time_point latest_;
  bool has_drawn_ = false;
};

}  // namespace tw
