#pragma once

// One compilation serves nearly every call. The others need a variant of the model: those that give
// the values of an axis or an initializer's stand-in, that prove a guess wrong, or whose shapes are
// not quite as the file declares them.

#include "execute/model.h"
#include "import/onnx/importer.h"

namespace tw {

/// May throw NeedsInputValues, to ask for more of them to be pinned.
using VariantCompiler = std::function<std::shared_ptr<const Model>(const onnx::Specialization&)>;

/// A model that runs `usual` where that will do, and otherwise compiles a variant. It keeps those
/// most recently used. `usual` is null if every call needs a variant.
std::shared_ptr<Model> with_variants(Interface interface, std::shared_ptr<const Model> usual,
                                     std::vector<onnx::ValueInfo> optional_inputs,
                                     std::vector<std::string> inputs_of_any_rank,
                                     VariantCompiler compiler);

}  // namespace tw
