#pragma once

// A loop over the slices of some tensors, which carries states and stacks its results.

#include "ops/axes.h"

namespace tw {

/// How one input is taken apart, or one output is put together.
struct ScanAxis {
  /// A negative one counts from the end.
  int64_t axis = 0;
  bool is_reversed = false;
};

/// Takes the states and then a slice of each input. Gives the next states and then a slice of each
/// output.
using ScanBody = std::function<std::vector<Buffer>(const Var& index, const std::vector<Buffer>&)>;

/// `inputs` are the first states and then a tensor for each of `ins`, of which there must be one at
/// least. Gives the last states and then a tensor for each of `outs`.
std::vector<Buffer> scan_tensors(GraphBuilder& graph, const std::vector<Buffer>& inputs,
                                 const std::vector<ScanAxis>& ins,
                                 const std::vector<ScanAxis>& outs, const ScanBody& body);

}  // namespace tw
