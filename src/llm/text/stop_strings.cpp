#include "llm/text/stop_strings.h"

#include <utility>

#include "llm/text/utf8.h"
#include "support/error.h"

namespace tw::llm {
namespace {

constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopBytes = 1024;

}  // namespace

StopStrings::StopStrings(std::vector<std::string> strings) : strings_(std::move(strings)) {
  if (strings_.size() > kMaxStopStrings)
    fail("there are {} stop strings, and the limit is {}", strings_.size(), kMaxStopStrings);
  for (const std::string& string : strings_) {
    if (string.empty() || string.size() > kMaxStopBytes || !is_utf8(string))
      fail("a stop string must be from 1 to {} bytes of UTF-8", kMaxStopBytes);
  }
}

std::string StopStrings::push(std::string_view piece) {
  if (has_stopped_) return {};
  held_ += piece;
  size_t end = std::string::npos;
  for (const std::string& string : strings_) end = std::min(end, held_.find(string));
  has_stopped_ = end != std::string::npos;
  if (!has_stopped_) end = held_.size() - unfinished_mark(held_, strings_);
  std::string text = held_.substr(0, end);
  held_.erase(0, has_stopped_ ? std::string::npos : end);
  return text;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

}  // namespace tw::llm
