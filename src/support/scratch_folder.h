#pragma once

#include <optional>
#include <string>

#include "support/descriptor.h"

namespace tw {

/// A new private folder among the temporary files. It goes, with all in it, when this object does.
/// If the process is killed, the next one to be made removes it.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
  std::optional<Descriptor> lock_;
};

}  // namespace tw
