#pragma once

#include <functional>

#include "compile/kernels.h"
#include "graph/passes/passes.h"
#include "program/interface.h"
#include "target/target.h"

namespace tw {

/// What the program that drives a language model on a GPU must know.
struct LanguageFacts {
  int64_t context = 0;
  int64_t vocabulary = 0;
  int64_t page_tokens = 0;
  std::vector<int64_t> end_tokens;
};

/// What an export is made of.
struct ExportContent {
  /// What the files and functions are called after. It must be fit for a name in C.
  std::string name;
  Graph graph;
  /// Absent for a kernel.
  std::optional<GraphOptions> passes;
  /// For a kernel.
  std::optional<Prototype> prototype;
  std::vector<Target> targets;
  /// What tuning found for a target.
  std::function<TunedSettings(const Target&)> tuned_for;
  /// Empty unless it is a language model, whose library has the interface of llm/library.
  std::string language_tables;
  /// For a language model on a GPU, in place of the tables.
  std::optional<LanguageFacts> language;
};

/// The nearest thing to `text` that can be part of a name in C.
std::string safe_name(std::string_view text);

/// Writes a folder with a library, its header, its weights and an example, or with a GPU's source,
/// weights and plan, or with WebAssembly. The two targets for browsers get an ES module too.
void write_export(const ExportContent& content, const std::string& folder);

}  // namespace tw
