#pragma once

// Zip archives in memory.

#include <string>
#include <string_view>
#include <vector>

namespace tw {

struct ZipEntry {
  std::string name;
  std::string content;
};

std::vector<ZipEntry> read_zip(std::string_view archive);
/// Stores the entries without compressing them.
std::string make_zip(const std::vector<ZipEntry>& entries);

}  // namespace tw
