#include "support/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

namespace tw {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kInterval = std::chrono::milliseconds(50);
constexpr auto kPatience = std::chrono::seconds(1);
constexpr const char* kClearLine = "\r\x1b[K";

thread_local ProgressWatcher* current_watcher = nullptr;
thread_local std::string fixed_progress;

std::string progress_line(std::string_view stage, std::size_t done, std::size_t total) {
  return fmt::format("{}tilewright: {}, {} of {}", kClearLine, stage, done, total);
}

}  // namespace

FixedProgress::FixedProgress(std::string_view stage, std::size_t done, std::size_t total) {
  fixed_progress = progress_line(stage, done, total);
}

FixedProgress::~FixedProgress() { fixed_progress.clear(); }

ProgressWatcher::ProgressWatcher(std::function<void()> poll)
    : poll_(std::move(poll)),
      outer_(std::exchange(current_watcher, this)),
      start_(Clock::now()),
      latest_(start_) {}

ProgressWatcher::~ProgressWatcher() {
  current_watcher = outer_;
  if (has_drawn_) std::fputs(kClearLine, stderr);
}

bool ProgressWatcher::poll_if_due() {
  const Clock::time_point now = Clock::now();
  if (now - latest_ < kInterval) return false;
  latest_ = now;
  if (poll_) poll_();
  return true;
}

void allow_interruption() {
  if (current_watcher != nullptr) current_watcher->poll_if_due();
}

void report_progress(std::string_view stage, std::size_t done, std::size_t total) {
  ProgressWatcher* watcher = current_watcher;
  if (watcher == nullptr || !watcher->poll_if_due()) return;
  if (watcher->latest_ - watcher->start_ < kPatience || isatty(STDERR_FILENO) == 0) return;
  watcher->has_drawn_ = true;
  const std::string line =
      fixed_progress.empty() ? progress_line(stage, done, total) : fixed_progress;
  std::fputs(line.c_str(), stderr);
}

}  // namespace tw
