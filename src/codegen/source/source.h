#pragma once

// Launches as source text in one of the GPU languages.

#include "lower/gpu/launch.h"
#include "target/gpu.h"

namespace tw {

struct SourceKernel {
  /// What it should be called. `write_source` changes it to the name that it gets.
  std::string name;
  /// What a comment says it computes.
  std::string origin;
  Launch launch;
  /// Int32, unless the indices are known to need more.
  DType index_type = kInt32;

  /// The type in which the host passes one of the launch's scalars.
  DType passed_type(const Var& scalar) const;
};

/// One file that holds all the kernels. Each takes the launch's buffers and then its scalars.
std::string write_source(std::vector<SourceKernel>& kernels, const Gpu& gpu);

}  // namespace tw
