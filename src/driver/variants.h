#pragma once

#include "driver/model.h"
#include "onnx/importer.h"

namespace tw {

/// Compiles with these inputs as constants, or throws NeedsInputValues to ask for more.
using VariantCompiler = std::function<std::shared_ptr<const Model>(const onnx::PinnedValues&)>;

/// A model that compiles a variant when a call needs it, and keeps those most recently used.
std::shared_ptr<Model> compile_on_demand(const Graph& signature, VariantCompiler compiler);

}  // namespace tw
