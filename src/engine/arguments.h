#pragma once

// The arguments of a call, worked out from as little as a command line gives.

#include "execute/model.h"

namespace tw {

struct GivenArguments {
  /// One without a name goes to the first input that has none.
  std::vector<NamedTensor> arrays;
  /// The shapes of arrays that are not given.
  std::map<std::string, Dims> shapes;
  /// A kernel's scalar parameters and symbolic sizes, as text.
  std::map<std::string, std::string> numbers;
};

struct BoundArguments {
  /// The given arrays. For a kernel, also each scalar, and zeros for each output that was not
  /// given.
  std::vector<NamedTensor> arrays;
  /// Those of them that a kernel writes. They are copies, so the given ones stay as they are.
  std::vector<NamedTensor> written;
  /// Each array that the call takes, with the extents that the arguments settle.
  std::vector<Buffer> inputs;
};

/// `prototype` is null for a model.
BoundArguments bind_arguments(const Model& model, const Prototype* prototype,
                              const GivenArguments& given);

/// Every argument of a call: the given ones, and for the rest seeded values, with guesses for the
/// sizes that are left open and 1 for other scalars.
BoundArguments example_arguments(const Model& model, const Prototype* prototype,
                                 GivenArguments given);

/// Adds seeded values for each input that is missing: floats from -1 to 1, and otherwise zeros. An
/// extent that is still open is an error.
std::vector<NamedTensor> with_random_inputs(BoundArguments bound);

}  // namespace tw
