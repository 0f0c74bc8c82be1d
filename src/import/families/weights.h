#pragma once

// A file's tensors as constants of a graph.

#include <set>

#include "import/gguf/file.h"
#include "ops/quantized/projection.h"

namespace tw::families {

using LayerSizes = std::vector<std::pair<std::string, int64_t>>;

/// Each method fails unless the tensor is there with the given shape.
class Weights {
 public:
  Weights(GraphBuilder& graph, const gguf::File& file) : graph_(graph), file_(file) {}

  bool has(const std::string& name) const { return file_.tensors().contains(name); }
  /// As float32. Axes of extent 1 do not count.
  Buffer floats(const std::string& name, const Dims& dims);
  /// The same for a tensor that may be quantised.
  Buffer dequantized(const std::string& name, const Dims& dims);
  /// For each name and number of outputs, "name.weight" and, if it is there, "name.bias". With
  /// `experts`, each has one more axis in front.
  Projections projections(const LayerSizes& layers, int64_t depth,
                          std::optional<int64_t> experts = {});
  /// All tensors whose names start so.
  void ignore(const std::string& start);
  /// A tensor that nothing has asked for belongs to some other computation.
  void require_all_used() const;

 private:
  gguf::TensorInfo find(const std::string& name, const Dims& dims);
  Buffer constant(const std::string& name, const gguf::TensorInfo& tensor);

  GraphBuilder& graph_;
  const gguf::File& file_;
  std::set<std::string, std::less<>> used_;
};

}  // namespace tw::families
