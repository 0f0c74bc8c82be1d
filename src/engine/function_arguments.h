#pragma once

// The arguments of a kernel, worked out from as little as a command line gives.

#include "engine/function.h"

namespace tw {

struct GivenArguments {
  std::vector<NamedTensor> arrays;
  /// The shapes of arrays that are not given.
  std::map<std::string, Dims> shapes;
  /// Scalar parameters and symbolic sizes, as text.
  std::map<std::string, std::string> numbers;
};

struct CompletedArguments {
  /// The given arrays, each scalar, and zeros for each output that was not given.
  std::vector<NamedTensor> arrays;
  /// The value of every size in the parameters' shapes.
  VarMap sizes;
};

CompletedArguments complete_arguments(const Function& func, const std::vector<Parameter>& signature,
                                      const GivenArguments& given);

}  // namespace tw
