#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <list>

#include "support/algorithm.h"
#include "support/descriptor.h"
#include "support/draft.h"
#include "support/error.h"

namespace tw {
namespace {

struct Unmapper {
  size_t size = 0;
  void operator()(void* start) const { munmap(start, size); }
};

/// Gives advice on the pages of a mapped file, and returns the error or 0.
int advise(const Bytes& bytes, int advice) {
  if (std::get_deleter<Unmapper>(bytes.owner) == nullptr) return 0;
  const size_t head = reinterpret_cast<std::uintptr_t>(bytes.view.data()) %
                      static_cast<size_t>(sysconf(_SC_PAGESIZE));
  char* start = const_cast<char*>(bytes.view.data()) - head;
  return madvise(start, head + bytes.view.size(), advice) == 0 ? 0 : errno;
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
  return {{static_cast<const char*>(start), size}, std::shared_ptr<void>(start, Unmapper{size})};
}

void release_pages(const Bytes& bytes) { advise(bytes, MADV_DONTNEED); }

bool is_cut_short([[maybe_unused]] const Bytes& bytes) {
#ifdef MADV_POPULATE_READ
  return advise(bytes, MADV_POPULATE_READ) == EFAULT;
#else
  return false;
#endif
}

void write_file(const std::string& path, std::string_view content) {
  write_file(path, std::vector{content});
}

void write_file(const std::string& path, const std::vector<std::string_view>& parts) {
  Draft(path, parts).commit();
}

void write_files(const std::string& folder, const std::vector<FileContent>& files) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder, error.message());
  std::list<Draft> drafts;
  for (const FileContent& file : files) {
    drafts.emplace_back(std::filesystem::path(folder) / file.name,
                        map(file.parts, [](const Bytes& part) { return part.view; }));
  }
  for (Draft& draft : drafts) draft.commit();
}

}  // namespace tw
