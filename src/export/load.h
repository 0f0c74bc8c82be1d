#pragma once

#include "execute/model.h"
#include "export/manifest.h"

namespace tw {

struct ExportedFunctions;

/// An exported folder whose shared library is open.
class ExportedLibrary {
 public:
  /// This runs code from the folder.
  explicit ExportedLibrary(const std::string& folder);

  /// The folder's absolute path.
  const std::string& folder() const { return folder_; }
  const Manifest& manifest() const { return manifest_; }
  Interface interface() const;
  /// Whether a kernel writes the input at this position.
  bool writes(size_t input) const;

  /// Reads the weights.
  std::shared_ptr<Model> load(int threads) const;

 private:
  std::string folder_;
  Manifest manifest_;
  std::shared_ptr<const ExportedFunctions> functions_;
};

}  // namespace tw
