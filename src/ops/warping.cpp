#include "ops/warping.h"

#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw {

Buffer affine_grid(GraphBuilder& graph, const Buffer& theta, const Exprs& size,
                   bool aligns_corners) {
  if (size.size() < 3) fail("the size must have a batch, channels and at least one more extent");
  const size_t count = size.size() - 2;
  require_floats(theta);
  require_shape(graph, theta, {size[0], count, count + 1}, "theta");
  require_extents(graph, size);
  const DType real = accumulator_type(theta->type);
  return graph.compute(concat(drop(size, {1}), {count}), [&](const Exprs& at) {
    const auto entry = [&](size_t column) { return cast(real, theta[{at[0], at.back(), column}]); };
    Expr sum = entry(count);
    for (size_t dim = 0; dim < count; ++dim) {
      const Expr twice = cast(real, at[dim + 1] * 2);
      const Expr& extent = size[dim + 2];
      const Expr place = aligns_corners ? twice / cast(real, maximum(extent - 1, 1))
                                        : (twice + 1.0) / cast(real, extent);
      sum = sum + entry(count - 1 - dim) * (place - 1.0);
    }
    return cast(theta->type, sum);
  });
}

Buffer grid_sample(GraphBuilder& graph, const Buffer& x, const Buffer& grid,
                   const Interpolation& how, bool aligns_corners) {
  require_rank(x, 3, SIZE_MAX, "the input");
  require_rank(grid, x.rank(), x.rank(), "the grid");
  require_floats(grid);
  const size_t count = x.rank() - 2;
  const Exprs space = slice(grid->shape, 1, count + 1);
  require_shape(graph, grid, concat(concat({x->shape[0]}, space), {count}), "the grid");
  const DType real = grid->type == kFloat64 ? kFloat64 : real_type(x->type);
  const std::vector<Taps> taps = map(axis_range(0, count), [&](size_t dim) {
    const Expr extent = cast(real, x->shape[dim + 2]);
    const Buffer coordinates = graph.compute(concat({x->shape[0]}, space), [&](const Exprs& at) {
      const Expr place = cast(real, grid[concat(at, {count - 1 - dim})]) + 1.0;
      return aligns_corners ? place * 0.5 * (extent - 1.0) : (place * extent - 1.0) * 0.5;
    });
    return make_taps(graph, coordinates, x->shape[dim + 2], how);
  });
  const Buffer y = sample(graph, x, taps, concat(slice(x->shape, 0, 2), space),
                          [](const Exprs& at) { return Location{slice(at, 0, 2), drop(at, {1})}; });
  return convert(graph, y, x->type);
}

// Samples each tap of each window into a channel of its own, and convolves those pointwise.
Buffer convolve_deformed(GraphBuilder& graph, const Buffer& x, const Buffer& weights,
                         const Buffer& bias, const Window& window, int64_t groups,
                         const Deformation& deformation) {
  const Buffer& offsets = deformation.offsets;
  require_same_type({x, weights, offsets});
  require_floats(x);
  require_rank(x, 3, SIZE_MAX, "the input");
  const Exprs space = window_positions(graph, slice(x->shape, 2), window);
  const size_t count = space.size();
  const Expr area = product(window.kernel);
  const int64_t offset_groups = deformation.groups;
  graph.require(Expr(offset_groups > 0) & eq(x->shape[1] % offset_groups, 0),
                "{} channels do not divide into {} offset groups", {x->shape[1], offset_groups});
  const Exprs samples = concat({x->shape[0], area * offset_groups}, space);
  require_shape(graph, offsets, with_items(samples, {1}, {samples[1] * count}), "the offsets");
  const DType real = accumulator_type(x->type);
  const std::vector<Taps> taps = map(axis_range(0, count), [&](size_t dim) {
    const Buffer coordinates = graph.compute(samples, [&](const Exprs& at) {
      const Expr tap = unflatten_index(at[1] % area, window.kernel)[dim];
      return cast(real, at[dim + 2] * window.strides[dim] + tap * window.dilations[dim] -
                            window.before[dim]) +
             cast(real, offsets[with_items(at, {1}, {at[1] * count + dim})]);
    });
    return make_taps(graph, coordinates, x->shape[dim + 2], {Filter::Linear, Border::Zero});
  });
  const auto locate = [&](const Exprs& at) {
    const Expr channel = at[1] / area;
    const Expr group = channel / (x->shape[1] / offset_groups);
    return Location{{at[0], channel}, with_items(at, {1}, {group * area + at[1] % area})};
  };
  Buffer columns = sample(graph, x, taps, with_items(samples, {1}, {x->shape[1] * area}), locate);
  if (deformation.mask) {
    require_shape(graph, deformation.mask, samples, "the mask");
    columns = graph.compute(columns->shape, [&](const Exprs& at) {
      return columns[at] * cast(real, deformation.mask[locate(at).sample]);
    });
  }
  const Exprs ones(count, 1);
  const Buffer flat = reshape(graph, convert(graph, weights, real),
                              concat({weights->shape[0], weights->shape[1] * area}, ones));
  return convert(graph, convolve(graph, columns, flat, Window::dense(ones), groups, bias), x->type);
}

}  // namespace tw
