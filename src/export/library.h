#pragma once

#include "export/export.h"
#include "support/files.h"

namespace tw {

/// The files of an export for CPUs of one architecture.
std::vector<FileContent> library_files(const ExportContent& content);

}  // namespace tw
