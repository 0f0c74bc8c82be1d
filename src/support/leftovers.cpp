#include "support/leftovers.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

namespace tw {

bool mark_in_use(const Descriptor& file) {
  // Where there are no locks, nothing is taken for a leftover either.
  flock(file.number(), LOCK_EX);
  struct stat status = {};
  return fstat(file.number(), &status) == 0 && status.st_nlink > 0;
}

void remove_leftovers(const std::string& folder, std::string_view mark) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().find(mark) == std::string::npos) continue;
    const Descriptor file(
        open(entry->path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    struct stat status = {};
    if (fstat(file.number(), &status) == 0 && status.st_uid == geteuid() &&
        flock(file.number(), LOCK_EX | LOCK_NB) == 0)
      std::filesystem::remove_all(entry->path(), error);
  }
}

}  // namespace tw
