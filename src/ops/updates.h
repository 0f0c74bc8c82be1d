#pragma once

// Operators that write their results in an order that matters: running totals and scatters.

#include "ops/merges.h"

namespace tw {

/// Running sums or products along `axis`. An exclusive one leaves out the element itself.
Buffer accumulate(GraphBuilder& graph, const Buffer& x, size_t axis, Reducer reducer,
                  bool is_exclusive, bool is_reversed);
/// The logarithms of the running sums of exp(x) along `axis`.
Buffer accumulate_log_sum_exp(GraphBuilder& graph, const Buffer& x, size_t axis);

// Each scatter gives a copy of `x` into which the updates are merged in row-major order. An index
// that is out of range stops the call.

/// The destinations must be in range.
Buffer scatter(GraphBuilder& graph, const Buffer& x, const Buffer& updates, Merge how,
               const Destination& target);
/// `indices` choose along `axis` for each update.
Buffer scatter_elements(GraphBuilder& graph, const Buffer& x, const Buffer& indices,
                        const Buffer& updates, size_t axis, Merge how);
/// The last axis of `indices` holds the leading coordinates of each updated slice.
Buffer scatter_slices(GraphBuilder& graph, const Buffer& x, const Buffer& indices,
                      const Buffer& updates, Merge how);
/// Writes `updates` along `axis` from `starts`, one per entry of the first axis, or else from 0.
Buffer scatter_runs(GraphBuilder& graph, const Buffer& x, const Buffer& starts,
                    const Buffer& updates, size_t axis, bool wraps);

}  // namespace tw
