#pragma once

#include "engine/engine.h"
#include "llm/generation.h"

namespace tw::cli {

/// The command line, as it was typed.
struct CommandLine {
  std::string model;
  std::string function;
  std::vector<std::string> inputs;
  /// But for the shapes and the operators, which come next.
  Options options;
  std::vector<std::string> shapes;
  std::vector<std::string> ops;

  std::string output;
  BenchOptions bench;
  std::string trace;
  double tuning_seconds = 60;
  std::string stage;
  ExportOptions exporting;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  llm::GenerationOptions generation;
};

SourcePtr open_source(const CommandLine& args);
Options read_options(const CommandLine& args);
GivenArguments read_inputs(const CommandLine& args, const Source& source, const Options& options);

}  // namespace tw::cli
