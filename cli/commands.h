#pragma once

#include "command_line.h"

namespace tw::cli {

void run_command(const CommandLine& args);
void bench_command(const CommandLine& args);
void tune_command(const CommandLine& args);
void check_command(const CommandLine& args);
void show_command(const CommandLine& args);
void export_command(const CommandLine& args);
// These three are in language.cpp.
void generate_command(const CommandLine& args);
void chat_command(const CommandLine& args);
void serve_command(const CommandLine& args);

}  // namespace tw::cli
