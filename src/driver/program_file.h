#pragma once

// A program as a file that only this build of the compiler needs to understand.

#include "driver/program.h"

namespace tw {

void write_program(const std::string& path, const Program& program);
/// Nothing if the file is missing, damaged, or another user's, since it holds code that will run.
std::optional<Program> read_program(const std::string& path);

}  // namespace tw
