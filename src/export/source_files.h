#pragma once

#include "export/export.h"
#include "program/program.h"
#include "support/files.h"

namespace tw {

/// The export of a prepared program for a GPU: its source, its weights if it has any, and last its
/// plan as JSON, which docs/gpu.md describes.
std::vector<FileContent> source_files(const Program& program, const ExportContent& content);

}  // namespace tw
