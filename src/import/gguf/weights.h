#pragma once

// A file's tensors as constants of a graph.

#include <set>

#include "import/gguf/file.h"
#include "ops/quantized/projection.h"

namespace tw::gguf {

/// Each method fails unless the tensor is there with the given shape.
class Weights {
 public:
  Weights(GraphBuilder& graph, const File& file) : graph_(graph), file_(file) {}

  bool has(const std::string& name) const { return file_.tensors().contains(name); }
  /// As float32.
  Buffer floats(const std::string& name, const Dims& dims);
  /// For each name and number of outputs, "name.weight" and, if it is there, "name.bias".
  Projections projections(const std::vector<std::pair<std::string, int64_t>>& layers,
                          int64_t depth);
  void ignore(const std::string& name) { used_.insert(name); }
  /// A tensor that nothing has asked for belongs to some other computation.
  void require_all_used() const;

 private:
  const TensorInfo& find(const std::string& name, const Dims& dims);
  Buffer constant(const std::string& name, const TensorInfo& tensor);

  GraphBuilder& graph_;
  const File& file_;
  std::set<std::string, std::less<>> used_;
};

}  // namespace tw::gguf
