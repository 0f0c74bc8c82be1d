#include "support/library_copy.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "support/error.h"
#include "support/files.h"

#ifdef __linux__
#include <elf.h>
#endif

namespace tw {
namespace {

#ifdef __linux__
int make_file_in_memory() { return memfd_create("tilewright", MFD_CLOEXEC); }

/// The table of sections comes last.
bool is_whole(std::string_view file) {
  Elf64_Ehdr header;
  if (file.size() < sizeof(header)) return false;
  std::memcpy(&header, file.data(), sizeof(header));
  return header.e_shoff + size_t{header.e_shnum} * header.e_shentsize <= file.size();
}
#else
int make_file_in_memory() { return -1; }
bool is_whole(std::string_view /*file*/) { return true; }
#endif

}  // namespace

LibraryCopy::LibraryCopy(std::string path) : path_(std::move(path)), copy_(make_file_in_memory()) {
  const Bytes file = map_file(path_);
  if (!is_whole(file.view)) fail("cannot load '{}': it is truncated or not a library", path_);
  const std::string copy_path = fmt::format("/proc/self/fd/{}", copy_.number());
  const bool has_copy = copy_.write(file.view) && access(copy_path.c_str(), R_OK) == 0;
  void* handle = dlopen((has_copy ? copy_path : path_).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("cannot load '{}': {}", path_, dlerror());
  handle_ = std::shared_ptr<void>(handle, dlclose);
}

void* LibraryCopy::symbol(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) fail("'{}' has no function '{}'", path_, name);
  return address;
}

}  // namespace tw
