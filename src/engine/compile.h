#pragma once

// The way from a source to a model that runs.

#include "execute/model.h"
#include "import/onnx/importer.h"
#include "support/digest.h"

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
Graph build_graph(const onnx::ModelProto& source, const CompileOptions& options,
                  const onnx::Specialization& special = {});

/// Makes the module ready to run on its target.
std::shared_ptr<Model> load_module(const Module& module);
/// The same through the disk cache. `source` must stand for all but the target that `build`
/// depends on.
std::shared_ptr<Model> load_module(const Digest& source, const Target& target,
                                   const std::function<Module()>& build);

/// Some calls compile a variant first: see variants.h.
/// The model keeps the source's bytes, so they need an owner.
std::shared_ptr<Model> compile(const onnx::ModelProto& source, const CompileOptions& options);

}  // namespace tw
