#include "support/draft.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>

#include "support/error.h"

namespace tw {

Draft::Draft(std::string path, const std::vector<std::string_view>& parts)
    : path_(std::move(path)), file_(create()) {
  for (const std::string_view part : parts) append(part);
}

Draft::~Draft() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

int Draft::create() {
  static std::atomic<int> serial = 0;
  int number = -1;
  // A process in another container may have our id.
  do {
    draft_ = fmt::format("{}.{}-{}.tmp", path_, getpid(), serial++);
    number = open(draft_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (number < 0 && errno == EEXIST);
  if (number < 0) give_up();
  return number;
}

void Draft::append(std::string_view content) const {
  if (!file_.write(content)) give_up();
}

void Draft::commit() {
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) give_up();
  draft_.clear();
}

void Draft::give_up() const {
  const std::string cause = last_error();
  unlink(draft_.c_str());
  fail("cannot write '{}': {}", path_, cause);
}

}  // namespace tw
