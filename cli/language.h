#pragma once

// The commands for GGUF files.

#include "commands.h"

namespace tw::cli {

inline bool is_language_model(const Arguments& args) { return args.model.ends_with(".gguf"); }

void generate(const Arguments& args);
void chat(const Arguments& args);
void bench_language_model(const Arguments& args);
void check_language_model(const Arguments& args);
void show_language_model(const Arguments& args);

}  // namespace tw::cli
