#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// A library that is opened at run time.
class SharedLibrary {
 public:
  /// Loads the first of the files that the system finds, for good: a driver may have threads of its
  /// own. If there is none, fails with the `advice`.
  SharedLibrary(const std::vector<std::string>& files, std::string_view advice);

  const std::string& path() const { return path_; }

  /// These fail if there is none.
  void* symbol(const std::string& name) const;
  template <class Function>
  Function* find(const std::string& name) const {
    return reinterpret_cast<Function*>(symbol(name));
  }

 protected:
  /// Loads `file`, which holds what `path` did. Releases `owner` once the library is unloaded.
  SharedLibrary(std::string path, const std::string& file, std::shared_ptr<const void> owner);

 private:
  std::string path_;
  std::shared_ptr<void> handle_;
};

/// The file that this code was loaded from: an executable, a library or the Python extension.
std::string own_binary();

}  // namespace tw
