#pragma once

#include <memory>
#include <string>

#include "support/descriptor.h"

namespace tw {

/// A shared library as its file is now. The system's loader would give an older one of the same
/// path, if that were still open, and would crash on one that is cut short.
class LibraryCopy {
 public:
  explicit LibraryCopy(std::string path);

  /// Fails if there is none.
  void* symbol(const std::string& name) const;

 private:
  std::string path_;
  /// The loader knows the copy by this number, so it stays taken for as long.
  Descriptor copy_;
  std::shared_ptr<void> handle_;
};

}  // namespace tw
