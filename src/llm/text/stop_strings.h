#pragma once

#include <string>
#include <vector>

namespace tw::llm {

/// Lets a text through up to the first of some strings, however it is cut into pieces.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> strings);

  /// Holds back what may be the start of one.
  std::string push(std::string_view piece);
  std::string finish();
  bool has_stopped() const { return has_stopped_; }

 private:
  std::vector<std::string> strings_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace tw::llm
