#include "support/draft.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "support/error.h"
#include "support/leftovers.h"

namespace tw {
namespace {

constexpr std::string_view kDraftMark = ".tilewright-draft-";

}  // namespace

Draft::Draft(std::string path, const std::vector<std::string_view>& parts)
    : path_(std::move(path)) {
  if (!create_unnamed()) create_named();
  for (const std::string_view part : parts) append(part);
}

Draft::~Draft() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

std::string Draft::folder() const { return std::filesystem::path(path_).replace_filename("."); }

std::string Draft::open_path() const { return fmt::format("/proc/self/fd/{}", file_->number()); }

bool Draft::create_unnamed() {
#ifdef O_TMPFILE
  file_.emplace(open(folder().c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666));
  if (file_->number() < 0 || access(open_path().c_str(), F_OK) != 0) return false;
  mark_in_use(*file_);
  return true;
#else
  return false;
#endif
}

void Draft::choose_name() {
  std::random_device random;
  draft_ = fmt::format("{}/{}{:08x}{:08x}", folder(), kDraftMark, random(), random());
}

void Draft::create_named() {
  remove_leftovers(folder(), kDraftMark);
  do {
    choose_name();
    file_.emplace(open(draft_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file_->number() < 0) give_up();
  } while (!mark_in_use(*file_));
}

void Draft::append(std::string_view content) const {
  if (!file_->write(content)) give_up();
}

void Draft::commit() {
  // Only renaming replaces a file in one step, and that takes a name.
  if (draft_.empty()) {
    choose_name();
    if (linkat(AT_FDCWD, open_path().c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      give_up();
  }
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) give_up();
  draft_.clear();
}

void Draft::give_up() const {
  const std::string cause = last_error();
  unlink(draft_.c_str());
  fail("cannot write '{}': {}", path_, cause);
}

}  // namespace tw
