#pragma once

#include "engine/engine.h"
#include "llm/language_model.h"
#include "server.h"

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
  /// But for what the three files below give.
  llm::GenerationOptions generation;
  llm::LanguageSettings language;
  std::optional<std::string> template_file;
  std::optional<std::string> schema_file;
  std::optional<std::string> grammar_file;
  std::vector<std::string> adapters;
  std::vector<std::string> images;
  server::ServerOptions serving;
};

SourcePtr open_source(const CommandLine& args);
/// The paths of `--lora`, by name.
std::map<std::string, std::string> read_adapters(const CommandLine& args, bool takes_names);
Options read_options(const CommandLine& args);
GivenArguments read_inputs(const CommandLine& args, const Source& source, const Options& options);

}  // namespace tw::cli
