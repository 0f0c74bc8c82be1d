#include "support/library_copy.h"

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

/// Returns the path of the copy, or of the file itself where there can be no copy.
std::string copy_library(const std::string& path, const Descriptor& copy) {
  const Bytes file = map_file(path);
  if (!is_whole(file.view)) fail("cannot load '{}': it is truncated or not a library", path);
  const std::string copy_path = fmt::format("/proc/self/fd/{}", copy.number());
  return copy.write(file.view) && access(copy_path.c_str(), R_OK) == 0 ? copy_path : path;
}

}  // namespace

LibraryCopy::LibraryCopy(const std::string& path)
    : LibraryCopy(path, std::make_shared<const Descriptor>(make_file_in_memory())) {}

// The loader knows the copy by its descriptor's number, so that stays taken for as long.
LibraryCopy::LibraryCopy(const std::string& path, const std::shared_ptr<const Descriptor>& copy)
    : SharedLibrary(path, copy_library(path, *copy), copy) {}

}  // namespace tw
