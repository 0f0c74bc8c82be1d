#pragma once

#include "engine/function.h"

namespace tw {

struct LoadedExport {
  std::shared_ptr<Model> model;
  /// These two are for a kernel. The function has no body.
  std::optional<Function> prototype;
  std::vector<Parameter> signature;
};

/// Opens the folder's shared library, and so runs code from it.
LoadedExport load_export(const std::string& folder, std::optional<int64_t> threads);

}  // namespace tw
