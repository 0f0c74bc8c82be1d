#pragma once

#include "compile/kernels.h"

namespace tw {

/// What a profile says about one call of the run plan.
struct CallInfo {
  size_t kernel = 0;
  std::vector<std::string> origins;
  /// Two per multiply-add and one per other step of a reduction, in terms of the inputs' symbols.
  Expr flops;
};

/// What a caller knows of a model.
struct Interface {
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  /// By the tag of the call.
  std::vector<CallInfo> calls;
  /// The names of further inputs, which a call may leave out.
  std::vector<std::string> optional_inputs;
};

/// A whole model, one step short of machine code.
struct Module {
  Target target;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
  std::vector<ModuleKernel> kernels;

  /// Runs once. It reads `prepare_inputs`, and fills the weights but for `copied_weights`.
  Plan prepare;
  std::vector<Tensor> prepare_inputs;
  /// Constants that are used as they are, each with its offset in the weights.
  std::vector<std::pair<int64_t, Tensor>> copied_weights;
  int64_t weight_bytes = 0;

  Plan run;
  /// By the tag of the call.
  std::vector<CallInfo> calls;

  Interface interface() const { return {inputs, outputs, calls}; }
};

Module build_module(const Graph& graph, const Target& target);

}  // namespace tw
