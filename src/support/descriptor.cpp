#include "support/descriptor.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace tw {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

bool Descriptor::write(std::string_view content) const {
  while (!content.empty()) {
    const ssize_t written = ::write(number_, content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

bool Descriptor::read_at(std::int64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(number_, into.data(), into.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    into = into.subspan(static_cast<size_t>(count));
    offset += count;
  }
  return true;
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace tw
