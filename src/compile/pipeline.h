#pragma once

#include "codegen/llvm/backend.h"
#include "compile/module.h"
#include "graph/passes/passes.h"
#include "program/program.h"

namespace tw {

enum class Phase : std::uint8_t { Passes, Planning, CodeGeneration };

struct BuildOptions {
  /// Absent for a graph whose nodes are to be compiled as they are, such as a user's kernel.
  std::optional<GraphOptions> passes;
  /// `show` stops early.
  Phase last = Phase::CodeGeneration;
  /// Goes in front of each symbol, so that one library can hold several programs.
  std::string prefix;
  TunedSettings tuned;
  /// Keeps kernels' object code from one build to the next. It may be empty.
  CodeCache code_cache;
};

/// What each phase made, as far as the build went.
struct Build {
  Graph graph;
  Module module;
  Program program;
};

/// The whole compiler. It runs nothing, so the program's weights are still to be prepared.
Build build_program(Graph graph, const Target& target, const BuildOptions& options = {});

/// Stands for all that a program depends on besides its graph and the passes.
std::string describe_machine(const Target& target);

}  // namespace tw
