#include "ops/arrangement.h"

#include "ir/formulas.h"
#include "ops/movement.h"

namespace tw {
namespace {

void require_blocks(const Buffer& x, const PixelBlocks& blocks) {
  require_rank(x, 4, 4, "the input");
  if (blocks.size < 1 || blocks.size > INT16_MAX)
    fail("a block size of {} is out of range", blocks.size);
}

}  // namespace

Buffer tile(GraphBuilder& graph, const Buffer& x, const Exprs& repeats) {
  if (repeats.size() != x.rank())
    fail("there are {} repeats for {} axes", repeats.size(), x.rank());
  require_extents(graph, repeats);
  const Exprs shape = map(axis_range(0, x.rank()), [&](size_t dim) {
    // In floats, since the product of the integers could overflow.
    const Expr extent = cast(kFloat64, x->shape[dim]) * cast(kFloat64, repeats[dim]);
    graph.require(le(extent, kLargestExtent), "{} repeats are too many", {repeats[dim]});
    return x->shape[dim] * repeats[dim];
  });
  return graph.compute(shape, [&](Exprs at) {
    for (size_t dim = 0; dim < at.size(); ++dim) {
      if (repeats[dim].as_int() != 1) at[dim] = at[dim] % x->shape[dim];
    }
    return x[at];
  });
}

Buffer center_crop_pad(GraphBuilder& graph, const Buffer& x, const Axes& axes, const Exprs& sizes) {
  if (sizes.size() != axes.size())
    fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  require_extents(graph, sizes);
  Exprs before(x.rank(), 0);
  Exprs after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr change = sizes[i] - x->shape[axes[i]];
    before[axes[i]] = maximum(change, 0) / 2 - maximum(-change, 0) / 2;
    after[axes[i]] = change - before[axes[i]];
  }
  return pad(graph, x, before, after, make_const(x->type, 0));
}

Buffer triangle(GraphBuilder& graph, const Buffer& x, const Expr& diagonal, bool is_upper) {
  require_rank(x, 2, SIZE_MAX, "the input");
  const Expr edge = clamp(diagonal, -kLargestExtent, kLargestExtent);
  return graph.compute(x->shape, [&](const Exprs& at) {
    const Expr offset = at.back() - at[at.size() - 2];
    return select(is_upper ? le(edge, offset) : le(offset, edge), x[at], 0);
  });
}

Buffer reverse_sequences(GraphBuilder& graph, const Buffer& x, const Buffer& lengths,
                         size_t batch_axis, size_t time_axis) {
  if (batch_axis == time_axis) fail("the batch axis and the time axis must differ");
  require_shape(graph, lengths, {x->shape[batch_axis]}, "the lengths");
  const Buffer checked = checked_lengths(graph, lengths, x->shape[time_axis],
                                         "a length of {} is out of range for {} steps");
  return graph.compute(x->shape, [&](Exprs at) {
    const Expr length = checked[{at[batch_axis]}];
    Expr& time = at[time_axis];
    time = select(lt(time, length), length - 1 - time, time);
    return x[at];
  });
}

Buffer depth_to_space(GraphBuilder& graph, const Buffer& x, const PixelBlocks& blocks) {
  require_blocks(x, blocks);
  const int64_t size = blocks.size;
  graph.require(eq(x->shape[1] % (size * size), 0), "{} channels do not divide into blocks of {}",
                {x->shape[1], size * size});
  const Expr channels = x->shape[1] / (size * size);
  return graph.compute(
      {x->shape[0], channels, x->shape[2] * size, x->shape[3] * size}, [&](const Exprs& at) {
        const Expr cell = at[2] % size * size + at[3] % size;
        const Expr channel =
            blocks.cells_first ? cell * channels + at[1] : at[1] * size * size + cell;
        return x[{at[0], channel, at[2] / size, at[3] / size}];
      });
}

Buffer space_to_depth(GraphBuilder& graph, const Buffer& x, const PixelBlocks& blocks) {
  require_blocks(x, blocks);
  const int64_t size = blocks.size;
  graph.require(eq(x->shape[2] % size, 0) & eq(x->shape[3] % size, 0),
                "an image of {} by {} does not divide into blocks of {}",
                {x->shape[2], x->shape[3], size});
  return graph.compute(
      {x->shape[0], x->shape[1] * size * size, x->shape[2] / size, x->shape[3] / size},
      [&](const Exprs& at) {
        const Expr cell = blocks.cells_first ? at[1] / x->shape[1] : at[1] % (size * size);
        const Expr channel = blocks.cells_first ? at[1] % x->shape[1] : at[1] / (size * size);
        return x[{at[0], channel, at[2] * size + cell / size, at[3] * size + cell % size}];
      });
}

}  // namespace tw
