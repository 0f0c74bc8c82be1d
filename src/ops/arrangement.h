#pragma once

// Operators that repeat, mask or rearrange elements.

#include "ops/axes.h"

namespace tw {

/// Repeats the whole of `x`, with a count for each axis.
Buffer tile(GraphBuilder& graph, const Buffer& x, const Exprs& repeats);
/// Crops `x`, or pads it with zeros, on both sides of `axes` to these sizes. An odd element is
/// taken from the end, or added there.
Buffer center_crop_pad(GraphBuilder& graph, const Buffer& x, const Axes& axes, const Exprs& sizes);
/// Of each matrix, keeps the diagonal where the column minus the row is `diagonal`, and what lies
/// above or below it. The rest becomes zero.
Buffer triangle(GraphBuilder& graph, const Buffer& x, const Expr& diagonal, bool is_upper);
/// Reverses the start of each entry of the batch, up to its own length.
Buffer reverse_sequences(GraphBuilder& graph, const Buffer& x, const Buffer& lengths,
                         size_t batch_axis, size_t time_axis);

/// How the cells of a square block of pixels are numbered among the channels.
struct PixelBlocks {
  int64_t size = 1;
  /// Whether the cell is the major part of a channel's number.
  bool cells_first = false;
};
// These take (batch, channel, height, width), and each undoes the other.
Buffer depth_to_space(GraphBuilder& graph, const Buffer& x, const PixelBlocks& blocks);
Buffer space_to_depth(GraphBuilder& graph, const Buffer& x, const PixelBlocks& blocks);

}  // namespace tw
