#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tw::cli {

/// The command line, as it was typed.
struct Arguments {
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
  std::string stage = "graph";
  /// These two are for an export.
  std::vector<std::string> targets;
  std::string name;
};

void run(const Arguments& args);
void bench(const Arguments& args);
void check(const Arguments& args);
void show(const Arguments& args);
void export_model(const Arguments& args);

}  // namespace tw::cli
