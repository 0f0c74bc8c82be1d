#include "support/scratch_folder.h"

#include <cstdlib>
#include <filesystem>

#include "support/descriptor.h"
#include "support/error.h"

namespace tw {

ScratchFolder::ScratchFolder() {
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  if (error) fail("there is no folder for temporary files: {}. Set TMPDIR", error.message());
  path_ = parent / "tilewright-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr)
    fail("cannot make a folder in '{}': {}. Set TMPDIR", parent.string(), last_error());
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tw
