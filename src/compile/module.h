#pragma once

#include "compile/kernels.h"
#include "program/interface.h"

namespace tw {

/// A whole model, one step short of machine code.
struct Module {
  Target target;
  Interface interface;
  std::vector<ModuleKernel> kernels;

  /// Runs once. It reads `prepare_inputs`, and fills the weights but for `copied_weights`.
  Plan prepare;
  std::vector<Tensor> prepare_inputs;
  /// Constants that are used as they are, each with its offset in the weights.
  std::vector<std::pair<int64_t, Tensor>> copied_weights;
  int64_t weight_bytes = 0;

  Plan run;
};

/// Orders the calls of the graph's kernels, hoists those on constants alone into the prepare plan,
/// and gives each value its memory.
Module plan_module(const Graph& graph, KernelSet kernels, const Target& target);

}  // namespace tw
