#pragma once

// The passes of `optimize`, in order. Each has a file of the same name.

#include "graph/passes/exact_sums.h"
#include "target/target.h"

namespace tw {

/// Drops the nodes and constants that no output or check needs.
Graph remove_dead_nodes(Graph graph);

/// Keeps quantised values as codes from layer to layer, and multiplies them as integers. The steps
/// are in integers/passes.h.
Graph run_in_integers(Graph graph);

/// Rewrites each 3x3 convolution that gains by it into Winograd's form: a transform of the input
/// tiles, a batch of matrix products with transformed weights, and a transform back.
/// It leaves those alone whose rounding would show.
Graph apply_winograd(Graph graph, const Target& target, const ExactSums& exact);

/// Lets the rules see which weights are small enough for a quicker instruction.
Graph note_small_weights(Graph graph, const Target& target);

/// Leaves it to each reader to widen a large constant of a narrow type.
Graph keep_weights_narrow(Graph graph, const Target& target);

/// For a GPU: running totals, scatters and sorts take their parallel forms.
Graph take_parallel_forms(Graph graph);

/// For a GPU: makes one kernel of scores, their softmax and its product with values, which holds
/// only a tile of the scores at a time.
Graph fuse_attention(Graph graph, const Gpu& gpu);

/// Moves one axis of each value to the end, so that vectors run along it: the axis that a
/// contraction's weights produce, and whatever follows it downstream. Inputs and outputs stay.
Graph choose_layouts(Graph graph);

/// Joins nodes into kernels. It only groups them; the rules decide how they share loops.
Graph fuse_nodes(Graph graph);

/// Kernels that differ only in some literals read those from memory, and so become equal.
Graph lift_literals(Graph graph);

/// Spares the copies into outputs and overwritten inputs, and joins element-wise kernels into ones
/// with several results.
Graph settle_outputs(Graph graph, const Target& target);

struct GraphOptions {
  /// Winograd's weights are up to four times as large.
  bool winograd = true;
};

/// A GPU gets its quantised values as floats.
Graph optimize(Graph graph, const Target& target, const GraphOptions& options = {});

}  // namespace tw
