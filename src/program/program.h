#pragma once

// What the compiler hands to whatever runs, keeps or exports a model.

#include <array>

#include "plan/plan.h"
#include "program/interface.h"
#include "support/tensor.h"

namespace tw {

/// The two TwEntry functions of a program.
inline std::string prepare_symbol(const std::string& prefix = "") { return prefix + "prepare"; }
inline std::string run_symbol(const std::string& prefix = "") { return prefix + "run"; }

/// The work on constants that makes a program's weights. It is for this machine whatever the
/// target, since every CPU computes the same bits.
struct Preparation {
  /// Object code, whose TwEntry reads `inputs` and fills the weights but for `copied`.
  std::vector<std::string> objects;
  std::string symbol;
  int threads = 1;
  std::vector<Tensor> inputs;
  /// Constants that are used as they are, each with its offset in the weights.
  std::vector<std::pair<int64_t, Tensor>> copied;
  int64_t weight_bytes = 0;
};

/// What the host must know to launch a kernel, which takes its buffers and then its scalars.
struct DeviceKernel {
  struct Binding {
    DType type;
    bool is_written = false;
  };

  std::string name;
  std::array<int64_t, 3> threads = {1, 1, 1};
  std::vector<Binding> bindings;
  std::vector<DType> scalars;
};

/// Source text for a GPU, and the plan that launches its kernels.
struct DeviceProgram {
  std::string source;
  std::vector<DeviceKernel> kernels;
  /// In the sense of Device::compile.
  bool is_intricate = false;
  /// A call has its kernel's buffers; its scalars are the kernel's, then the blocks along x, y and
  /// z. Each region of the arena is an allocation, and tensors start where theirs does. Only the
  /// parts that a loop stacks lie at offsets.
  Plan plan;
};

struct Program {
  Interface interface;
  /// For a CPU: object code, whose TwEntry has the symbol that `run_symbol` gives.
  std::vector<std::string> objects;
  /// Bytes, which are there once `preparation` has run.
  Tensor weights;
  /// For a GPU.
  std::optional<DeviceProgram> device;
  std::optional<Preparation> preparation;
};

/// Zeroed memory for weights, on huge pages where that helps.
Tensor allocate_weights(int64_t bytes);

}  // namespace tw
