#pragma once

// What a model was compiled from, so that it can be compiled again: for an export, or in another
// process.

#include "engine/compile.h"
#include "engine/function.h"

namespace tw {

/// The files of an ONNX model. Mapped ones take no memory, and outlive their names.
class OnnxSource {
 public:
  explicit OnnxSource(const onnx::ModelProto& model);

  /// Of the files as they were at first.
  const Digest& digest() const { return digest_; }
  /// These two fail if a file has been written to since.
  const onnx::Files& files() const;
  onnx::ModelProto parse() const;
  const std::string& name() const { return files_.name; }
  void release_pages() const;

 private:
  onnx::Files files_;
  std::map<std::string, std::string> missing_files_;
  Digest digest_;
};

struct KernelSource {
  Function func;
  FunctionOptions options;
};

/// The folder of an export, which has no source but itself.
struct ExportSource {
  std::string folder;
};

struct Recipe {
  std::variant<OnnxSource, KernelSource, ExportSource> source;
  CompileOptions options;
};

/// The name of the model's file or of the kernel. It may be empty.
std::string name_of(const Recipe& recipe);

/// The kernel keeps a copy of its constants.
std::shared_ptr<CompiledFunction> compile(KernelSource source, const CompileOptions& options);

/// The graph for `target`, which takes the place of the recipe's own.
Graph graph_of(const Recipe& recipe, const std::string& target);

}  // namespace tw
