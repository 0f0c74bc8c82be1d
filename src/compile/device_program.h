#pragma once

#include "codegen/source/source.h"
#include "compile/module.h"

namespace tw {

/// A module for a GPU: source text, and the plan that launches its kernels.
struct DeviceProgram {
  std::vector<SourceKernel> kernels;
  std::string source;
  /// A call has its kernel's buffers; its scalars are the kernel's, then the blocks along x, y and
  /// z. Each region of the arena is an allocation, and tensors start where theirs does. Only the
  /// parts that a loop stacks lie at offsets.
  Plan plan;
};

DeviceProgram make_device_program(const Module& module);

/// The module's weights, which are prepared on the CPU.
Tensor prepare_on_host(Module module);

}  // namespace tw
