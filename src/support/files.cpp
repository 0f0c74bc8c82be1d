#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "support/error.h"

namespace tw {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int number() const { return number_; }

 private:
  int number_;
};

std::string last_error() { return std::generic_category().message(errno); }

bool write_all(int file, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = write(file, content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

Bytes Bytes::copy_of(std::string_view data) {
  auto copy = std::make_shared<const std::string>(data);
  return {*copy, copy};
}

Bytes map_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    fail("cannot open '{}': {}", path, last_error());
  }
  if (!S_ISREG(status.st_mode)) fail("cannot open '{}': it is not a regular file", path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (start == MAP_FAILED) fail("cannot map '{}': {}", path, last_error());
  return {{static_cast<const char*>(start), size},
          std::shared_ptr<void>(start, [size](void* address) { munmap(address, size); })};
}

void write_file(const std::string& path, std::string_view content) {
  static std::atomic<int> serial = 0;
  const std::string draft = fmt::format("{}.{}-{}.tmp", path, getpid(), serial++);
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number() < 0) fail("cannot write '{}': {}", path, last_error());
  if (!write_all(file.number(), content) || std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string cause = last_error();
    unlink(draft.c_str());
    fail("cannot write '{}': {}", path, cause);
  }
}

}  // namespace tw
