#include "support/shared_library.h"

#include <dlfcn.h>

#include "support/algorithm.h"
#include "support/error.h"

namespace tw {
namespace {

void* open_library(const std::string& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL); }

}  // namespace

SharedLibrary::SharedLibrary(const std::vector<std::string>& files, std::string_view advice) {
  for (const std::string& file : files) {
    if (void* handle = open_library(file)) {
      path_ = file;
      handle_ = std::shared_ptr<void>(handle, [](void*) {});
      return;
    }
  }
  fail("cannot load {}. {}", join(files, " or "), advice);
}

SharedLibrary::SharedLibrary(std::string path, const std::string& file,
                             std::shared_ptr<const void> owner)
    : path_(std::move(path)) {
  void* handle = open_library(file);
  if (handle == nullptr) fail("cannot load '{}': {}", path_, dlerror());
  handle_ = std::shared_ptr<void>(handle, [kept = std::move(owner)](void* old) { dlclose(old); });
}

void* SharedLibrary::symbol(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) fail("'{}' has no function '{}'", path_, name);
  return address;
}

std::string own_binary() {
  Dl_info info{};
  return dladdr(reinterpret_cast<void*>(&own_binary), &info) != 0 ? info.dli_fname : "";
}

}  // namespace tw
