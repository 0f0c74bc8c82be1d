#pragma once

#include <optional>
#include <vector>

#include "support/descriptor.h"

namespace tw {

/// A file that appears under its name only when it is committed. Until then it has no name, so
/// even a killed process leaves nothing. On a file system that cannot do that it has a temporary
/// one, and the next draft in its folder removes it.
class Draft {
 public:
  Draft(std::string path, const std::vector<std::string_view>& parts);
  ~Draft();

  /// It is open for reading too.
  const Descriptor& file() const { return *file_; }
  void append(std::string_view content) const;
  void commit();

 private:
  std::string folder() const;
  /// Where the open file can be reached, if the system has such a place.
  std::string open_path() const;
  bool create_unnamed();
  void create_named();
  void choose_name();
  [[noreturn]] void give_up() const;

  std::string path_;
  /// Empty while it has no name.
  std::string draft_;
  std::optional<Descriptor> file_;
};

}  // namespace tw
