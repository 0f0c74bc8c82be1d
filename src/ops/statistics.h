#pragma once

// Sums over a batch, as training takes them. Each sample is summed by itself first, so that there
// is work for every thread, however few the results are.

#include "ops/axes.h"

namespace tw {

Buffer sum_by_samples(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);
Buffer mean_by_samples(GraphBuilder& graph, const Buffer& x, const Axes& axes, bool keep_dims);

/// Both keep the reduced dimensions, at extent 1.
struct Moments {
  Buffer mean;
  Buffer variance;
};
/// The squares are divided by their number less the `correction`.
Moments moments(GraphBuilder& graph, const Buffer& x, const Axes& axes, const Expr& correction);

}  // namespace tw
