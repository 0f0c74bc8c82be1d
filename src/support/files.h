#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace tw {

/// Read-only bytes, and whatever keeps them alive.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static Bytes copy_of(std::string_view data);
};

/// Maps a whole regular file.
Bytes map_file(const std::string& path);

/// Replaces the file in one step, so that a failure leaves the old one untouched.
void write_file(const std::string& path, std::string_view content);

}  // namespace tw
