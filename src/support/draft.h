#pragma once

#include <vector>

#include "support/descriptor.h"

namespace tw {

/// A file under a temporary name, which is removed unless it is committed.
class Draft {
 public:
  Draft(std::string path, const std::vector<std::string_view>& parts);
  ~Draft();

  /// It is open for reading too.
  const Descriptor& file() const { return file_; }
  void append(std::string_view content) const;
  void commit();

 private:
  int create();
  [[noreturn]] void give_up() const;

  std::string path_;
  std::string draft_;
  Descriptor file_;
};

}  // namespace tw
