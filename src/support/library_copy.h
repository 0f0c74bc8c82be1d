#pragma once

#include <memory>
#include <string>

#include "support/descriptor.h"
#include "support/shared_library.h"

namespace tw {

/// A shared library as its file is now. The system's loader would give an older one of the same
/// path, if that were still open, and would crash on one that is cut short.
class LibraryCopy : public SharedLibrary {
 public:
  explicit LibraryCopy(const std::string& path);

 private:
  LibraryCopy(const std::string& path, const std::shared_ptr<const Descriptor>& copy);
};

}  // namespace tw
