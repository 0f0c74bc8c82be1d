#pragma once

// Graphs and functions compiled for a target that a test has shaped itself.

#include "engine/function.h"
#include "engine/source.h"
#include "ir/interpreter.h"

namespace tw::testing {

inline std::shared_ptr<const Model> load_graph(const Graph& graph, const Target& target) {
  return tw::load_graph([&] { return graph; }, target);
}

class CompiledFunction {
 public:
  CompiledFunction(const Function& func, const Target& target, const FunctionOptions& options)
      : model_(load_graph(graph_of(func, options), target)),
        signature_(signature_of(func, options)) {}

  void operator()(const std::vector<Argument>& arguments) const {
    const std::vector<Tensor> tensors = map(arguments, to_tensor);
    call_kernel(*model_, signature_, map(tensors, TensorView::of));
  }

 private:
  static Tensor to_tensor(const Argument& argument) {
    if (const auto* tensor = std::get_if<Tensor>(&argument)) return *tensor;
    const auto& scalar = std::get<Scalar>(argument);
    Tensor tensor = Tensor::uninitialized(scalar.type, {});
    scalar.write(tensor.data());
    return tensor;
  }

  std::shared_ptr<const Model> model_;
  std::vector<Parameter> signature_;
};

}  // namespace tw::testing
