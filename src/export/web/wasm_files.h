#pragma once

#include "export/export.h"
#include "program/program.h"
#include "support/files.h"

namespace tw {

/// The files of an export for WebAssembly. The last says what the folder holds.
std::vector<FileContent> wasm_files(const Program& program, const ExportContent& content);

}  // namespace tw
