#include "support/scratch_folder.h"

#include <fcntl.h>

#include <cstdlib>
#include <filesystem>

#include "support/descriptor.h"
#include "support/error.h"
#include "support/leftovers.h"

namespace tw {

ScratchFolder::ScratchFolder() {
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  if (error) fail("there is no folder for temporary files: {}. Set TMPDIR", error.message());
  const std::string mark = "tilewright-scratch-";
  remove_leftovers(parent, mark);
  do {
    path_ = parent / (mark + "XXXXXX");
    if (mkdtemp(path_.data()) == nullptr)
      fail("cannot make a folder in '{}': {}. Set TMPDIR", parent.string(), last_error());
    lock_.emplace(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  } while (!mark_in_use(*lock_) && !std::filesystem::exists(path_, error));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tw
