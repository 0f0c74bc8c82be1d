// Operators that sample an image at positions that are data.

#include "ops/sampling.h"

#include "import/onnx/operators/formulas.h"
#include "import/onnx/operators/network.h"
#include "ops/formulas.h"
#include "ops/movement.h"
#include "ops/reductions.h"

namespace tw::onnx {
namespace {

Outputs affine_grid(NodeView& node) {
  const Buffer& theta = node.input(0);
  const Exprs size = node.graph.read_sizes(node.input(1));
  if (size.size() < 3) fail("the size must have a batch, channels and at least one more extent");
  const size_t count = size.size() - 2;
  require_floats(theta);
  require_shape(node.graph, theta, {size[0], count, count + 1}, "theta");
  require_extents(node.graph, size);
  const bool aligns = node.integer("align_corners", 0) != 0;
  const DType real = accumulator_type(theta->type);
  return node.graph.compute(concat(drop(size, {1}), {count}), [&](const Exprs& at) {
    const auto entry = [&](size_t column) { return cast(real, theta[{at[0], at.back(), column}]); };
    Expr sum = entry(count);
    for (size_t dim = 0; dim < count; ++dim) {
      const Expr twice = cast(real, at[dim + 1] * 2);
      const Expr& extent = size[dim + 2];
      const Expr place =
          aligns ? twice / cast(real, maximum(extent - 1, 1)) : (twice + 1.0) / cast(real, extent);
      sum = sum + entry(count - 1 - dim) * (place - 1.0);
    }
    return cast(theta->type, sum);
  });
}

Outputs grid_sample(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Buffer& grid = node.input(1);
  require_rank(x, 3, SIZE_MAX, "the input");
  require_rank(grid, x.rank(), x.rank(), "the grid");
  require_floats(grid);
  const size_t count = x.rank() - 2;
  const Exprs space = slice(grid->shape, 1, count + 1);
  require_shape(graph, grid, concat(concat({x->shape[0]}, space), {count}), "the grid");
  const bool aligns = node.integer("align_corners", 0) != 0;
  const size_t mode =
      choice_of(node, "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Interpolation how{std::array{Filter::Linear, Filter::Linear, Filter::Nearest, Filter::Cubic,
                                     Filter::Cubic}[mode],
                          std::array{Border::Zero, Border::Edge,
                                     aligns ? Border::Reflect : Border::Symmetric}[choice_of(
                              node, "padding_mode", {"zeros", "border", "reflection"})]};
  const DType real = grid->type == kFloat64 ? kFloat64 : real_type(x->type);
  const std::vector<Taps> taps = map(axis_range(0, count), [&](size_t dim) {
    const Expr extent = cast(real, x->shape[dim + 2]);
    const Buffer coordinates = graph.compute(concat({x->shape[0]}, space), [&](const Exprs& at) {
      const Expr place = cast(real, grid[concat(at, {count - 1 - dim})]) + 1.0;
      return aligns ? place * 0.5 * (extent - 1.0) : (place * extent - 1.0) * 0.5;
    });
    return make_taps(graph, coordinates, x->shape[dim + 2], how);
  });
  const Buffer y = sample(graph, x, taps, concat(slice(x->shape, 0, 2), space),
                          [](const Exprs& at) { return Location{slice(at, 0, 2), drop(at, {1})}; });
  return convert(graph, y, x->type);
}

/// How the bins of each region are sampled along one axis.
struct BinSamples {
  /// How many samples a bin of each region takes.
  Buffer count;
  /// These are indexed by region, bin and sample.
  Buffer coordinates;
  Taps taps;
};

BinSamples sample_bins(NodeView& node, size_t dim, int64_t bins) {
  GraphBuilder& graph = node.graph;
  const Buffer& regions = node.input(1);
  const Expr& extent = node.input(0)->shape[dim + 2];
  const DType real = accumulator_type(regions->type);
  const bool is_centred = node.opset >= 16 && choice_of(node, "coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == 0;
  const int64_t ratio = node.integer("sampling_ratio", 0);
  if (bins < 1 || ratio < 0) fail("the output size must be positive, and the ratio not negative");
  const auto corner = [&](const Expr& region, size_t which) {
    return cast(real, regions[{region, 2 * which + 1 - dim}]) * node.real("spatial_scale", 1) -
           (is_centred ? 0.5 : 0.0);
  };
  const auto bin_size = [&](const Expr& region) {
    const Expr size = corner(region, 1) - corner(region, 0);
    return (is_centred ? size : maximum(size, 1.0)) / bins;
  };
  const Buffer count = graph.compute({regions->shape[0]}, [&](const Exprs& at) {
    return ratio > 0 ? ratio : maximum(cast(kIndex, round_up(bin_size(at[0]))), 0);
  });
  const Expr most =
      ratio > 0 ? ratio
                : whole_size(graph, maximum(reduce(graph, count, Reducer::Max, {0}, false)[{}], 1));
  const Buffer coordinates = graph.compute({regions->shape[0], bins, most}, [&](const Exprs& at) {
    return corner(at[0], 0) + cast(real, at[1]) * bin_size(at[0]) +
           (cast(real, at[2]) + 0.5) * bin_size(at[0]) / cast(real, count[{at[0]}]);
  });
  const Buffer inside = elementwise(graph, {coordinates}, [&](const Exprs& v) {
    return clamp(v[0], 0.0, cast(real, extent - 1));
  });
  return {count, coordinates, make_taps(graph, inside, extent, {})};
}

Outputs roi_align(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  require_rank(x, 4, 4, "the input");
  require_rank(node.input(2), 1, 1, "the batch indices");
  require_same_type({x, node.input(1)});
  require_floats(x);
  const Expr& regions = node.input(2)->shape[0];
  require_shape(graph, node.input(1), {regions, 4}, "the regions");
  const Buffer images = checked_indices(graph, node.input(2), x->shape[0]);
  const int64_t height = node.integer("output_height", 1);
  const int64_t width = node.integer("output_width", 1);
  const std::array axes = {sample_bins(node, 0, height), sample_bins(node, 1, width)};
  const bool averages = choice_of(node, "mode", {"avg", "max"}) == 0;
  const Reducer reducer = averages ? Reducer::Sum : Reducer::Max;
  const DType real = accumulator_type(x->type);
  const Buffer total = graph.reduce(
      {regions, x->shape[1], height, width}, reducer,
      {axes[0].coordinates->shape[2], axes[1].coordinates->shape[2], 2, 2},
      [&](const Exprs& at, const Exprs& step) {
        Exprs source = {images[{at[0]}], at[1]};
        Expr weight = make_const(real, 1);
        Expr is_taken = true;
        for (size_t dim = 0; dim < 2; ++dim) {
          const Exprs place = {at[0], at[dim + 2], step[dim]};
          const Exprs entry = concat({step[dim + 2]}, place);
          const Expr coordinate = axes[dim].coordinates[place];
          source.push_back(axes[dim].taps.index[entry]);
          weight = select(le(-1.0, coordinate) & le(coordinate, cast(real, x->shape[dim + 2])),
                          weight * axes[dim].taps.weight[entry], 0.0);
          is_taken = is_taken & lt(step[dim], axes[dim].count[{at[0]}]);
        }
        return select(is_taken, weighted(weight, cast(real, x[source])), identity(reducer, real));
      });
  return graph.compute(total->shape, [&](const Exprs& at) {
    const Expr count = cast(real, axes[0].count[{at[0]}] * axes[1].count[{at[0]}]);
    return cast(x->type, select(eq(count, 0), 0.0, averages ? total[at] / count : total[at]));
  });
}

/// Samples each tap of each window into a channel of its own, and convolves those pointwise.
Outputs deformable_conv(NodeView& node) {
  GraphBuilder& graph = node.graph;
  const Buffer& x = node.input(0);
  const Buffer& weights = node.input(1);
  const Buffer& offsets = node.input(2);
  require_same_type({x, weights, offsets});
  require_floats(x);
  require_rank(x, 3, SIZE_MAX, "the input");
  const Window window = convolution_window(node, weights);
  const Exprs space = window_positions(graph, slice(x->shape, 2), window);
  const size_t count = space.size();
  const Expr area = product(window.kernel);
  const int64_t groups = node.integer("offset_group", 1);
  graph.require(Expr(groups > 0) & eq(x->shape[1] % groups, 0),
                "{} channels do not divide into {} offset groups", {x->shape[1], groups});
  const Exprs samples = concat({x->shape[0], area * groups}, space);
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
    const Expr group = channel / (x->shape[1] / groups);
    return Location{{at[0], channel}, with_items(at, {1}, {group * area + at[1] % area})};
  };
  Buffer columns = sample(graph, x, taps, with_items(samples, {1}, {x->shape[1] * area}), locate);
  if (node.has_input(4)) {
    require_shape(graph, node.input(4), samples, "the mask");
    columns = graph.compute(columns->shape, [&](const Exprs& at) {
      return columns[at] * cast(real, node.input(4)[locate(at).sample]);
    });
  }
  const Exprs ones(count, 1);
  const Buffer flat = reshape(graph, convert(graph, weights, real),
                              concat({weights->shape[0], weights->shape[1] * area}, ones));
  Buffer y = convolve(graph, columns, flat, Window::dense(ones), node.integer("group", 1));
  if (node.has_input(3)) y = along_axis(graph, Op::Add, y, node.input(3), 1);
  return convert(graph, y, x->type);
}

}  // namespace

OperatorTable sampling_operators() {
  return {{"AffineGrid", affine_grid},
          {"DeformConv", deformable_conv},
          {"GridSample", grid_sample},
          {"RoiAlign", roi_align}};
}

}  // namespace tw::onnx
