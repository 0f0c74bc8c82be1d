#pragma once

#include "compile/module.h"
#include "support/files.h"

namespace tw {

/// The export of a module for a GPU: its source, its weights if it has any, and last its plan as
/// JSON, which docs/gpu.md describes.
std::vector<FileContent> source_files(const Module& module, const std::string& name);

}  // namespace tw
