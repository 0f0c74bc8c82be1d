#pragma once

// The commands for GGUF files.

#include "commands.h"

namespace tw::cli {

inline bool is_language_model(const CommandLine& args) { return args.model.ends_with(".gguf"); }

void generate(const CommandLine& args);
void chat(const CommandLine& args);
void bench_language_model(const CommandLine& args);
void check_language_model(const CommandLine& args);
void show_language_model(const CommandLine& args);

}  // namespace tw::cli
