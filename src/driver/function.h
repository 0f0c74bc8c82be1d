#pragma once

// A single loop-IR function, compiled as a graph of one node.

#include "driver/model.h"
#include "ir/interpreter.h"

namespace tw {

struct FunctionOptions {
  /// Whether the loops are compiled as they are, without the rules.
  bool is_scheduled = false;
  /// Parameters that are fixed now, by name. They leave the signature, and are packed once.
  std::map<std::string, Tensor> constants;
};

/// Every parameter that is not constant becomes an input, outputs and scalars too.
Graph graph_of(const Function& func, const FunctionOptions& options);

class CompiledFunction {
 public:
  CompiledFunction(const Function& func, const Target& target, const FunctionOptions& options = {});

  /// The parameters that a call takes. A scalar is a buffer without dimensions.
  const Model& model() const { return model_; }
  bool is_output(size_t position) const { return is_output_[position]; }

  void operator()(std::span<const TensorView> arguments) const;
  void operator()(const std::vector<Argument>& arguments) const;

 private:
  CompiledFunction(const Graph& graph, const Target& target);

  Model model_;
  std::vector<bool> is_output_;
};

}  // namespace tw
