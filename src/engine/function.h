#pragma once

// A single loop-IR function, compiled as a graph of one node.

#include "execute/model.h"
#include "ir/interpreter.h"
#include "schedule/schedule.h"

namespace tw {

struct FunctionOptions {
  /// Whether the loops are compiled as they are, without the rules. They always are if one of them
  /// is parallel, vectorized or unrolled.
  bool is_scheduled = false;
  /// Parameters that are fixed now, by name. They leave the signature, and are packed once.
  std::map<std::string, Tensor> constants;
};

/// What a caller passes for one parameter.
struct Parameter {
  std::string name;
  DType type;
  bool is_scalar = false;
  bool is_output = false;
};

/// The parameters that are not constant.
std::vector<Parameter> signature_of(const Function& func, const FunctionOptions& options = {});
void check_argument_count(const std::vector<Parameter>& signature, size_t count);

/// `interpret`, on the arguments of a compiled function: a scalar is an array without dimensions.
void interpret_views(const Function& func, std::span<const TensorView> arguments);

/// The schedule that `func` is compiled with.
Schedule choose_schedule(const Function& func, const Target& target);

/// Every parameter that is not constant becomes an input, outputs and scalars too.
Graph graph_of(const Function& func, const FunctionOptions& options);

class CompiledFunction {
 public:
  CompiledFunction(const Function& func, const Target& target, const FunctionOptions& options = {});
  /// The model's inputs are the parameters. A scalar is a buffer without dimensions.
  CompiledFunction(std::shared_ptr<Model> model, std::vector<Parameter> signature)
      : model_(std::move(model)), signature_(std::move(signature)) {}

  const std::shared_ptr<Model>& model() const { return model_; }
  const std::vector<Parameter>& signature() const { return signature_; }

  void operator()(std::span<const TensorView> arguments) const;
  void operator()(const std::vector<Argument>& arguments) const;

 private:
  std::shared_ptr<Model> model_;
  std::vector<Parameter> signature_;
};

}  // namespace tw
