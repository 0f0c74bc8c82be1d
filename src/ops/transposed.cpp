#include "ops/transposed.h"

#include "ops/creation.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/updates.h"

namespace tw {

// Output positions that are equal modulo the stride use the same taps, so each such phase is a
// plain convolution with a shorter kernel. All phases are computed as channels of one, then
// interleaved.
Buffer convolve_by_phases(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                          const Buffer& bias, const Window& window, int64_t groups,
                          const Exprs& before, const Exprs& space) {
  require_rank(weights, x.rank(), x.rank(), "the weights");
  const Expr inputs = graph.unify(x->shape[1], weights->shape[0], "the numbers of input channels");
  graph.require(Expr(groups > 0) & eq(inputs % groups, 0),
                "{} input channels do not divide into {} groups", {inputs, groups});
  require_extents(graph, space);
  const size_t count = space.size();
  const Exprs strides(window.strides.begin(), window.strides.end());
  const Expr depth = graph.simplify(inputs / groups);
  const Expr& width = weights->shape[1];
  const Exprs channels = concat(concat({groups}, strides), {width});

  Window plain = Window::dense(Exprs(count));
  Exprs lead = {0, 0};
  Exprs trail = {0, 0};
  for (size_t dim = 0; dim < count; ++dim) {
    const int64_t stride = window.strides[dim];
    const int64_t dilation = window.dilations[dim];
    // What the two have in common needs no taps that are zero in every phase.
    plain.dilations[dim] = dilation % stride == 0 ? dilation / stride : 1;
    const Expr reach = (window.kernel[dim] - 1) * dilation / stride;
    plain.kernel[dim] = graph.simplify(reach / plain.dilations[dim] + 1);
    lead.push_back(graph.simplify(reach - before[dim] / stride));
    trail.push_back(
        graph.simplify((before[dim] + space[dim] - 1) / stride + 1 - x->shape[dim + 2]));
  }
  const Buffer filters =
      graph.compute(concat({product(channels), depth}, plain.kernel), [&](const Exprs& at) {
        const Exprs parts = unflatten_index(at[0], channels);
        Exprs source = {parts[0] * depth + at[1], parts.back()};
        Expr exists = true;
        for (size_t dim = 0; dim < count; ++dim) {
          const Expr back = (plain.kernel[dim] - 1 - at[dim + 2]) * plain.dilations[dim];
          const Expr offset = parts[dim + 1] + back * strides[dim];
          source.push_back(offset / window.dilations[dim]);
          exists = exists & eq(offset % window.dilations[dim], 0) &
                   lt(source.back(), window.kernel[dim]);
        }
        return select(exists, weights[source], 0);
      });
  const Buffer padded = pad(graph, x, lead, trail, make_const(x->type, 0));
  Buffer spread;
  if (bias) {
    require_shape(graph, bias, {width * groups}, "the bias");
    spread = graph.compute({product(channels)}, [&](const Exprs& at) {
      const Exprs parts = unflatten_index(at[0], channels);
      return bias[{groups == 1 ? parts.back() : parts[0] * width + parts.back()}];
    });
  }
  const Buffer phases = convolve(graph, padded, filters, plain, groups, spread);
  return graph.compute(concat({x->shape[0], width * groups}, space), [&](const Exprs& at) {
    Exprs parts = {groups == 1 ? 0 : at[1] / width};
    Exprs steps;
    for (size_t dim = 0; dim < count; ++dim) {
      const Expr position = at[dim + 2] + graph.simplify(before[dim] % strides[dim]);
      parts.push_back(position % strides[dim]);
      steps.push_back(position / strides[dim]);
    }
    parts.push_back(groups == 1 ? at[1] : at[1] % width);
    return phases[concat({at[0], flatten_index(parts, channels)}, steps)];
  });
}

Buffer convolve_transposed(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                           const Buffer& bias, const Window& window, int64_t groups,
                           const Spread& spread) {
  require_rank(x, 3, SIZE_MAX, "the input");
  const size_t count = x.rank() - 2;
  validate(window, count);
  require_extents(graph, {spread.extra.begin(), spread.extra.end()});
  Exprs before;
  Exprs space;
  for (size_t dim = 0; dim < count; ++dim) {
    const Expr stretched = x->shape[dim + 2] * window.strides[dim];
    const Expr covered = stretched - window.strides[dim] +
                         (window.kernel[dim] - 1) * window.dilations[dim] + 1 + spread.extra[dim];
    if (spread.space.empty() && window.padding == Padding::Explicit) {
      before.emplace_back(window.before[dim]);
      space.push_back(graph.simplify(covered - window.before[dim] - window.after[dim]));
      continue;
    }
    space.push_back(spread.space.empty() ? stretched : spread.space[dim]);
    const Expr excess = maximum(covered - space.back(), 0);
    before.push_back(
        graph.simplify(window.padding == Padding::SameUpper ? excess / 2 : excess - excess / 2));
  }
  return convolve_by_phases(graph, x, weights, bias, window, groups, before, space);
}

Buffer fold_columns(GraphBuilder& graph, const Buffer& columns, const Window& window,
                    const Exprs& space) {
  require_rank(columns, 3, 3, "the input");
  require_extents(graph, space);
  const Exprs positions = window_positions(graph, space, window);
  const Expr area = product(window.kernel);
  graph.require(eq(columns->shape[1] % area, 0), "{} rows do not divide into blocks of {}",
                {columns->shape[1], area});
  graph.unify(columns->shape[2], product(positions), "the numbers of columns and of blocks");
  const DType wide = accumulator_type(columns->type);
  const Buffer total = graph.reduce(
      concat({columns->shape[0], columns->shape[1] / area}, space), Reducer::Sum, window.kernel,
      [&](const Exprs& at, const Exprs& tap) {
        Exprs block;
        Expr exists = true;
        for (size_t dim = 0; dim < space.size(); ++dim) {
          const Expr start = at[dim + 2] + window.before[dim] - tap[dim] * window.dilations[dim];
          block.push_back(start / window.strides[dim]);
          exists = exists & le(0, start) & eq(start % window.strides[dim], 0) &
                   lt(block.back(), positions[dim]);
        }
        const Expr row = at[1] * area + flatten_index(tap, window.kernel);
        return select(exists, cast(wide, columns[{at[0], row, flatten_index(block, positions)}]),
                      0);
      });
  return convert(graph, total, columns->type);
}

Exprs unpooled_shape(const Buffer& x, const Window& window) {
  Exprs shape = x->shape;
  for (size_t dim = 0; dim + 2 < x.rank(); ++dim) {
    shape[dim + 2] = (shape[dim + 2] - 1) * window.strides[dim] + window.kernel[dim] -
                     window.before[dim] - window.after[dim];
  }
  return shape;
}

Buffer max_unpool(GraphBuilder& graph, const Buffer& peaks, const Buffer& positions,
                  const Exprs& shape) {
  require_extents(graph, shape);
  const Exprs checked = graph.checked_shape(shape);
  const Buffer zeros = full(graph, {product(checked)}, make_const(peaks->type, 0));
  const Buffer values = as_vector(graph, peaks);
  const Buffer places = reshape(graph, positions, {peaks.size()});
  return reshape(graph, scatter_elements(graph, zeros, places, values, 0, Merge::Replace), checked);
}

}  // namespace tw
