#pragma once

// The way from a source to a model that runs.

#include "driver/model.h"
#include "onnx/importer.h"

namespace tw {

struct CompileOptions {
  std::string target = "cpu";
  /// By default, as many as can run at once.
  std::optional<int64_t> threads;
  /// Fixes extents that the model leaves open.
  onnx::PinnedShapes shapes;
  bool winograd = true;
  onnx::CustomOperators ops;
};

Target make_target(const CompileOptions& options);

/// The graph after folding, layout and fusion: one node per kernel.
Graph build_graph(const onnx::Model& source, const CompileOptions& options,
                  const onnx::PinnedValues& values = {});

/// If the values of inputs fix a rank or an axis, the first call with each set of them compiles.
std::shared_ptr<Model> compile(const onnx::Model& source, const CompileOptions& options);

}  // namespace tw
