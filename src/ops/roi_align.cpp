#include "ops/roi_align.h"

#include <array>

#include "ir/formulas.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reductions.h"
#include "ops/sampling.h"

namespace tw {
namespace {

/// How the bins of each region are sampled along one axis.
struct BinSamples {
  /// How many samples a bin of each region takes.
  Buffer count;
  /// Indexed by tap, region, bin and sample. A sample outside the image has no weight.
  Taps taps;
};

BinSamples sample_bins(GraphBuilder& graph, const Buffer& x, const Buffer& regions, size_t dim,
                       const RoiOptions& how) {
  const Expr& extent = x->shape[dim + 2];
  const DType real = accumulator_type(regions->type);
  const int64_t bins = dim == 0 ? how.height : how.width;
  const int64_t ratio = how.sampling_ratio;
  if (bins < 1 || ratio < 0) fail("the output size must be positive, and the ratio not negative");
  const auto corner = [&](const Expr& region, size_t which) {
    return cast(real, regions[{region, 2 * which + 1 - dim}]) * how.scale -
           (how.is_centred ? 0.5 : 0.0);
  };
  const auto bin_size = [&](const Expr& region) {
    const Expr size = corner(region, 1) - corner(region, 0);
    return (how.is_centred ? size : maximum(size, 1.0)) / bins;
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
  Taps taps = make_taps(graph, inside, extent, {});
  taps.weight = elementwise(graph, {coordinates, taps.weight}, [&](const Exprs& v) {
    return select(le(-1.0, v[0]) & le(v[0], cast(real, extent)), v[1], 0.0);
  });
  return {count, taps};
}

}  // namespace

Buffer roi_align(GraphBuilder& graph, const Buffer& x, const Buffer& regions,
                 const Buffer& batch_indices, const RoiOptions& how) {
  require_rank(x, 4, 4, "the input");
  require_rank(batch_indices, 1, 1, "the batch indices");
  require_same_type({x, regions});
  require_floats(x);
  require_shape(graph, regions, {batch_indices->shape[0], 4}, "the regions");
  const Buffer images = checked_indices(graph, batch_indices, x->shape[0]);
  const std::array axes = {sample_bins(graph, x, regions, 0, how),
                           sample_bins(graph, x, regions, 1, how)};
  const Reducer reducer = how.averages ? Reducer::Sum : Reducer::Max;
  const DType real = accumulator_type(x->type);
  const Buffer total = graph.reduce(
      {batch_indices->shape[0], x->shape[1], how.height, how.width}, reducer,
      {axes[0].taps.index->shape[3], axes[1].taps.index->shape[3], 2, 2},
      [&](const Exprs& at, const Exprs& step) {
        Exprs source = {images[{at[0]}], at[1]};
        Expr weight;
        Expr is_taken = true;
        for (size_t dim = 0; dim < 2; ++dim) {
          const Exprs entry = {step[dim + 2], at[0], at[dim + 2], step[dim]};
          source.push_back(axes[dim].taps.index[entry]);
          weight = dim == 0 ? axes[dim].taps.weight[entry] : weight * axes[dim].taps.weight[entry];
          if (how.sampling_ratio == 0)
            is_taken = is_taken & lt(step[dim], axes[dim].count[{at[0]}]);
        }
        return select(is_taken, weighted(weight, cast(real, x[source])), identity(reducer, real));
      });
  return graph.compute(total->shape, [&](const Exprs& at) {
    const Expr count = cast(real, axes[0].count[{at[0]}] * axes[1].count[{at[0]}]);
    return cast(x->type, select(eq(count, 0), 0.0, how.averages ? total[at] / count : total[at]));
  });
}

}  // namespace tw
