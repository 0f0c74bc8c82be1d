#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tw::cli {

/// Those for a language model.
struct TextArguments {
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::optional<std::int64_t> context;
  std::int64_t max_tokens = 512;
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::uint64_t seed = 0;
  bool json = false;
};

/// The command line, as it was typed.
struct CommandLine {
  std::string model;
  std::string function;
  std::vector<std::string> inputs;
  std::optional<std::int64_t> threads;
  std::string target = "cpu";
  std::vector<std::string> shapes;
  bool winograd = true;
  std::vector<std::string> ops;
  std::string output;
  bool profile = false;
  double seconds = 2;
  std::string trace;
  std::string stage;
  /// These two are for an export.
  std::vector<std::string> targets;
  std::string name;
  TextArguments text;
};

void run(const CommandLine& args);
void bench(const CommandLine& args);
void check(const CommandLine& args);
void show(const CommandLine& args);
void export_model(const CommandLine& args);

}  // namespace tw::cli
